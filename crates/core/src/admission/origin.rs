//! `Origin` and `Host`: the defence against DNS rebinding.

use alloc::format;
use alloc::string::String;
use core::net::{IpAddr, Ipv6Addr};
use core::str;

use crate::config::Settings;
use crate::http::RequestHead;
use crate::refusal::{Quoted, Reason, Refusal};

/// A browser names the page that sends a request, and the page cannot forge that.
pub(super) fn check_origin(head: &RequestHead, settings: &Settings) -> Result<(), Refusal> {
    let is_allowed = |origin: &[u8]| {
        let normal = str::from_utf8(origin).ok().and_then(normal_origin);
        normal.is_some_and(|origin| is_loopback(&origin) || settings.origins.contains(&origin))
    };
    match head.values("origin").find(|origin| !is_allowed(origin)) {
        None => Ok(()),
        Some(origin) => Err(Reason::Origin.because(format!(
            "the origin {} is not allowed; the server's allow_origin setting would allow it",
            Quoted(origin)
        ))),
    }
}

/// A rebound name reaches us with the attacker's name in `Host`. An address cannot be rebound.
pub(super) fn check_host(head: &RequestHead, settings: &Settings) -> Result<(), Refusal> {
    let is_allowed = |authority: &[u8]| {
        str::from_utf8(authority).ok().and_then(host_of).is_some_and(|host| {
            host.eq_ignore_ascii_case("localhost")
                || address(host).is_some()
                || settings.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(host))
        })
    };
    let refused = match head.authority() {
        _ if settings.any_host => None,
        Some(authority) => Some(authority.as_bytes()).filter(|it| !is_allowed(it)),
        None => head.values("host").find(|host| !is_allowed(host)),
    };
    match refused {
        None => Ok(()),
        Some(host) => Err(Reason::Host.because(format!(
            "the host {} is not allowed; the server's allow_host setting would allow it",
            Quoted(host)
        ))),
    }
}

/// The request's origin as the browser wrote it, if it is listed by name and so has CORS access.
pub(super) fn listed_origin<'a>(head: &'a RequestHead, settings: &Settings) -> Option<&'a str> {
    if settings.origins.is_empty() {
        return None;
    }
    let origin = str::from_utf8(head.single("origin").ok()??).ok()?;
    settings.origins.contains(&normal_origin(origin)?).then_some(origin)
}

/// An origin in lower case and without its scheme's default port (RFC 6454, 6.2).
pub(crate) fn normal_origin(origin: &str) -> Option<String> {
    let origin = origin.to_ascii_lowercase();
    let (scheme, authority) = origin.split_once("://")?;
    let is_scheme = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
    if scheme.is_empty() || !scheme.bytes().all(is_scheme) {
        return None;
    }
    Some(match (scheme, split_authority(authority)?) {
        (_, (host, "")) | ("http", (host, "80")) | ("https", (host, "443")) => {
            format!("{scheme}://{host}")
        }
        (_, (host, port)) => format!("{scheme}://{host}:{port}"),
    })
}

/// The host in `host[:port]`, without the dot that may end a name.
pub(crate) fn host_of(authority: &str) -> Option<&str> {
    split_authority(authority).map(|(host, _)| host.strip_suffix('.').unwrap_or(host))
}

fn split_authority(authority: &str) -> Option<(&str, &str)> {
    let (host, port) = match authority.bytes().rposition(|byte| matches!(byte, b':' | b']')) {
        Some(colon) if authority.as_bytes()[colon] == b':' => {
            (&authority[..colon], &authority[colon + 1..])
        }
        _ => (authority, ""),
    };
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_');
    let is_host = !host.is_empty() && (host.bytes().all(is_name) || address(host).is_some());
    (is_host && port.bytes().all(|byte| byte.is_ascii_digit())).then_some((host, port))
}

fn address(host: &str) -> Option<IpAddr> {
    match host.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']')?.parse::<Ipv6Addr>().ok().map(IpAddr::V6),
        None => host.parse().ok().map(IpAddr::V4),
    }
}

fn is_loopback(origin: &str) -> bool {
    let authority = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
    authority.and_then(host_of).is_some_and(|host| {
        host == "localhost" || address(host).is_some_and(|address| address.is_loopback())
    })
}
