//! How the demo starts, or says why it cannot. The fixture server shares that code.

use mcp_sansio_testkit::wire::HttpRequest;
use mcp_sansio_tokio::Listener;
use serde_json::json;

use crate::support::{Program, RUNTIMES, call, fixture, text};

#[test]
fn it_binds_loopback_unless_told_otherwise() {
    // Whether or not the port is free, the program names the address that it wanted.
    match Program::start(&mut fixture()) {
        Ok(server) => assert_eq!(server.url, "http://127.0.0.1:8080/mcp"),
        Err(error) => assert!(error.contains("cannot listen on 127.0.0.1:8080"), "{error}"),
    }
    assert_eq!(Listener::localhost(0).unwrap().address().ip().to_string(), "127.0.0.1");
}

#[test]
fn the_first_line_is_a_url_that_already_serves() {
    for runtime in RUNTIMES {
        let server = Program::fixture(&["--runtime", runtime]);
        let port = server.connect().peer_addr().unwrap().port();
        assert_eq!(server.url, format!("http://127.0.0.1:{port}/mcp"));
        assert_eq!(text(&server.send(&call("echo", json!({ "text": "hello" })))), "hello");
    }
}

#[test]
fn health_and_readiness_need_no_token() {
    for runtime in RUNTIMES {
        let server = Program::fixture(&["--runtime", runtime, "--token=ada=open-sesame"]);
        for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/other", 404), ("/mcp", 401)]
        {
            let response = server.send(&HttpRequest::new("GET", path));
            assert_eq!(response.status(), status, "{path} on {runtime}");
        }
    }
}

#[test]
fn a_bad_flag_is_named_with_what_would_be_right() {
    for (flags, hints) in [
        ("--runtime=glommio", ["--runtime", "tokio, smol, blocking"]),
        ("--handshake=yes", ["--handshake", "refuse, stateless, sessions"]),
        ("--threads=0", ["--threads", "zero"]),
        ("--keep-alive-ms=soon", ["--keep-alive-ms", "soon"]),
        ("--token=ada", ["--token", "a name, \"=\" and a secret"]),
        ("--issuer=https://issuer.example", ["required", "--token"]),
        ("--token=ada=open-sesame --issuer=issuer.example", ["issuer.example", "https URL"]),
        ("--allow-origin=app.example", ["allow_origin", "app.example"]),
        ("--allow-host=https://mcp.example", ["allow_host", "https://mcp.example"]),
    ] {
        let started = Program::start(fixture().arg("--listen=127.0.0.1:0").args(flags.split(' ')));
        let error = started.err().unwrap_or_else(|| panic!("{flags} was accepted"));
        assert!(error.starts_with("error: "), "{flags}: {error}");
        assert!(hints.iter().all(|hint| error.contains(hint)), "{flags}: {error}");
    }
}

#[test]
fn a_port_that_is_taken_is_named() {
    let taken = Listener::localhost(0).unwrap();
    let address = taken.address().to_string();
    let error = Program::start(fixture().args(["--listen", &address])).err().unwrap();
    assert!(error.starts_with(&format!("error: cannot listen on {address}: ")), "{error}");
}

#[cfg(unix)]
#[test]
fn under_nohup_it_outlives_a_hangup() {
    use std::process::Command;

    let mut command = Command::new("nohup");
    let server =
        Program::start(command.arg(fixture().get_program()).arg("--listen=127.0.0.1:0")).unwrap();
    let kill = format!("kill -HUP {}", server.child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    for _ in 0..100 {
        assert_eq!(server.send(&HttpRequest::new("GET", "/readyz")).status(), 200);
    }
}

#[cfg(unix)]
#[test]
fn it_keeps_descriptors_for_itself() {
    use std::process::Command;

    for runtime in RUNTIMES {
        let mut command = Command::new("sh");
        command.args(["-c", r#"ulimit -n 128 && exec "$0" "$@""#]).arg(fixture().get_program());
        command.args(["--listen=127.0.0.1:0", "--runtime", runtime]);
        let server = Program::start(&mut command).unwrap();
        let stats = text(&server.send(&call("stats", json!({}))));
        assert!(stats.contains(r#""connectionLimit":64,"#), "{runtime}: {stats}");
        assert_eq!(server.log().matches("limits were lowered").count(), 1, "{}", server.log());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_table_of_descriptors_need_not_grow_while_it_serves() {
    for runtime in RUNTIMES {
        let server = Program::fixture(&["--runtime", runtime, "--max-connections=200"]);
        server.send(&call("stats", json!({})));
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id()));
        let status = status.unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("FDSize:")).unwrap();
        assert!(size.trim().parse::<usize>().unwrap() > 256, "{runtime}: {size}");
    }
}

#[test]
fn a_refusal_closes_its_connection_when_few_are_left() {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    for runtime in RUNTIMES {
        let server = Program::fixture(&["--runtime", runtime, "--max-connections=10"]);
        let address = server.url.split('/').nth(2).unwrap();
        let refused = |_| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(b"PUT /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                let mut byte = [0];
                stream.read_exact(&mut byte).unwrap();
                head.extend(byte);
            }
            (String::from_utf8(head).unwrap().contains("connection: close"), stream)
        };
        let kept = Vec::from_iter((0..10).map(refused));
        assert_eq!(kept.iter().position(|it| it.0), Some(9), "{runtime}");
    }
}
