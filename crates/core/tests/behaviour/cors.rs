//! What browsers are told.

use crate::prelude::*;

const APP: &str = "https://app.example";

fn server() -> Server {
    Server::new(protected(with_sessions()).allow_origin(APP))
}

fn preflight(origin: &str) -> HttpRequest {
    HttpRequest::new("OPTIONS", "/mcp")
        .header("Origin", origin)
        .header("Access-Control-Request-Method", "POST")
        .header("Access-Control-Request-Headers", "authorization,mcp-name, a b, mcp-param-region")
}

#[test]
fn a_listed_origins_preflight_is_granted_before_authentication() {
    let response = server().expect(preflight(APP), (204, 0));
    for (name, value) in [
        ("origin", APP),
        ("methods", "GET, POST, DELETE, OPTIONS"),
        ("headers", "authorization, mcp-name, mcp-param-region"),
    ] {
        assert_eq!(response.header(&format!("access-control-allow-{name}")), Some(value));
    }
}

#[test]
fn a_loopback_origin_that_is_not_listed_gets_no_grant() {
    for mut server in [server(), Server::new(config())] {
        let response = server.expect(preflight("http://localhost:3000"), (204, 0));
        assert_eq!(response.header("access-control-allow-origin"), None);
        assert_eq!(response.header("access-control-allow-methods"), None);
    }
}

#[test]
fn every_reply_to_a_listed_origin_is_granted_and_exposes_our_headers() {
    let mut server = server();
    for (request, status) in [
        (bearer(initialize(JUNE), "ann"), 200),
        (bearer(subscribe_to_tools(), "ann"), 200),
        (HttpRequest::new("GET", "/.well-known/oauth-protected-resource"), 200),
        (bearer(call().without("Mcp-Name"), "ann"), 400),
        (call(), 401),
        (call().target("/x"), 404),
    ] {
        let response = server.fetch(request.header("Origin", APP));
        assert_eq!(response.status(), status);
        assert_eq!(response.header("access-control-allow-origin"), Some(APP));
        assert_eq!(response.header("vary"), Some("origin"));
        let exposed = response.header("access-control-expose-headers").unwrap();
        assert!(exposed.contains("mcp-session-id") && exposed.contains("www-authenticate"));
    }
}

#[test]
fn replies_vary_by_origin_only_if_some_origin_is_listed() {
    for request in [call(), call().header("Origin", "https://other.example")] {
        let response = server().fetch(request.clone());
        assert_eq!(response.header("vary"), Some("origin"));
        assert_eq!(response.header("access-control-allow-origin"), None);
        assert_eq!(Server::new(config()).fetch(request).header("vary"), None);
    }
}
