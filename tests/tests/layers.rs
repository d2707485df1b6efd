//! A module uses only those that come before it. `docs/architecture.md` says what each is for.

use std::fs;
use std::path::{Path, PathBuf};

/// Each directory, the path by which code names it, and its modules from first to last. Those that
/// share a place, with `+` between, may use each other.
const ORDERS: [(&str, &str, &str); 7] = [
    (
        "core/src",
        "crate::",
        "ordered text json time table revision reading auth ids cluster http rpc refusal message topics seal seed budget config \
         admission catalogue event stats session local replica tasks transport front http1 lines",
    ),
    (
        "core/src/local",
        "crate::local::",
        "stalls exchanges notice context streams calls room publish shedding intake sessions dispatch+commands+opening+ports",
    ),
    (
        "core/src/replica",
        "crate::replica::",
        "messages stored window backend store canary others records searches relays guests unsaved routing+inbox+home",
    ),
    (
        "core/src/tasks",
        "crate::tasks::",
        "state holders held lookups records life+requests+subscribers+stored",
    ),
    (
        "driver/src/offer",
        "crate::offer::",
        "content snapshots state schema function fields completion home+shelf+listing+handle+registry extension tools prompts resources apps",
    ),
    ("driver/src", "crate::", "env cell app offer link"),
    (
        "driver/src/app",
        "crate::app::",
        "check ended peer visibility faults telemetry server turns place subscription call handler middleware hooks job \
         question blocking mailbox capabilities cluster start reseed builder simulation",
    ),
];

/// The only uses of a later module.
const STEPS_BACK: [(&str, &str); 6] = [
    // A server holds the handler, the hooks and the turns, and those are given the server.
    ("driver/src/app/server.rs", "handler"),
    ("driver/src/app/server.rs", "hooks"),
    ("driver/src/app/server.rs", "turns"),
    // Any command, such as `Server::publish`, can start a job, and a job gives commands.
    ("driver/src/app/server.rs", "place"),
    ("driver/src/app/place.rs", "job"),
    // `Handler::around` gives an `AnyHandler`, which is a `Handler`.
    ("driver/src/app/handler.rs", "middleware"),
];

fn crates() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates")
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The first name of each path that follows `prefix`, also inside braces.
fn names_after(code: &str, prefix: &str) -> Vec<String> {
    let name = |text: &str| -> String {
        text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()
    };
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list[..list.find(';').unwrap()].split(',').map(name).collect(),
        None => vec![name(rest)],
    };
    code.split(prefix).skip(1).flat_map(names).filter(|name| !name.is_empty()).collect()
}

fn faults(directory: &str, prefix: &str, order: &str) -> Vec<String> {
    let directory = crates().join(directory);
    let place = |name: &str| order.split(' ').position(|it| it.split('+').any(|it| it == name));
    let last = order.split(' ').count() - 1;
    let mut faults = Vec::new();
    for file in files(&directory) {
        let path = file.strip_prefix(&directory).unwrap();
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if matches!(module, "lib" | "mod") {
            continue;
        }
        let own = place(module).unwrap_or_else(|| panic!("{module} has no place in the order"));
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let code = code(&file);
        let used = [prefix, &"super::".repeat(depth)].map(|prefix| names_after(&code, prefix));
        for name in used.concat() {
            // What is not a module belongs to the parent, which comes after all of them.
            let is_listed = STEPS_BACK.iter().any(|(from, to)| file.ends_with(from) && *to == name);
            if place(&name).unwrap_or(last) > own && !is_listed {
                faults.push(format!("{} uses {name}", file.display()));
            }
        }
    }
    faults
}

#[test]
fn no_module_uses_a_later_one() {
    for (directory, prefix, order) in ORDERS {
        assert_eq!(faults(directory, prefix, order), Vec::<String>::new());
    }
}

#[test]
fn a_module_that_is_listed_too_early_is_found() {
    for (directory, prefix, order) in ORDERS {
        let mut order: Vec<_> = order.split(' ').collect();
        order.rotate_right(1);
        assert_ne!(faults(directory, prefix, &order.join(" ")), Vec::<String>::new());
    }
}

#[test]
fn no_unit_test_lies_in_a_crate_that_runs_none() {
    let others = fs::read_dir(crates()).unwrap().map(|entry| entry.unwrap().path());
    for package in others.chain([env!("CARGO_MANIFEST_DIR").into()]) {
        let manifest = fs::read_to_string(package.join("Cargo.toml")).unwrap();
        let with_test = files(&package.join("src"))
            .into_iter()
            .filter(|it| it.extension() == Some("rs".as_ref()))
            .find(|it| code(it).contains("test]"));
        assert_eq!(with_test.filter(|_| manifest.contains("[lib]\ntest = false")), None);
    }
}
