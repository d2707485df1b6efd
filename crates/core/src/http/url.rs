//! The parts of a URL that are compared: origins, hosts and paths.

use alloc::format;
use alloc::string::String;
use core::net::{IpAddr, Ipv6Addr};

/// A path without its trailing slash.
pub(crate) fn normal_path(path: &str) -> &str {
    path.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(path)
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
    let is_host = !host.is_empty() && (host.bytes().all(is_name) || ip_address(host).is_some());
    (is_host && port.bytes().all(|byte| byte.is_ascii_digit())).then_some((host, port))
}

pub(crate) fn ip_address(host: &str) -> Option<IpAddr> {
    match host.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']')?.parse::<Ipv6Addr>().ok().map(IpAddr::V6),
        None => host.parse().ok().map(IpAddr::V4),
    }
}
