//! Figures, as Markdown.

use crate::turns::Series;

pub fn print(title: &str, columns: &[&str], rows: &[Vec<String>]) {
    if rows.is_empty() {
        return println!("### {title}\n\nNone of the chosen servers takes part.\n");
    }
    println!(
        "### {title}\n\n| {} |\n|---|{}",
        columns.join(" | "),
        "---|".repeat(columns.len() - 1)
    );
    rows.iter().for_each(|row| println!("| {} |", row.join(" | ")));
    println!();
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} µs", digits(seconds * 1e6)),
        ..1.0 => format!("{} ms", digits(seconds * 1e3)),
        _ => format!("{} s", digits(seconds)),
    }
}

pub fn size(bytes: f64) -> String {
    match bytes.abs() {
        ..1048576.0 => format!("{} KiB", digits(bytes / 1024.0)),
        _ => format!("{} MiB", digits(bytes / 1048576.0)),
    }
}

/// The ratio of two series with its interval, or a dash if there are not two to compare.
pub fn paired(above: Option<&Series>, below: Option<&Series>) -> String {
    let pair = above.zip(below).filter(|(above, below)| !std::ptr::eq(*above, *below));
    pair.map_or("-".into(), |(above, below)| above.over(below).to_string())
}

/// About three significant digits, and all of a large number's.
pub fn digits(value: f64) -> String {
    match value.abs() {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}
