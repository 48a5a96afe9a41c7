//! MariaDB's `UUID`, `INET4` and `INET6` as SELECT prints them.

use std::fmt::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr};

use uuid::Uuid;

use super::BaseType;

/// MariaDB shortens even a single zero group, and knows IPv4-compatible addresses.
pub fn spell_inet6(address: Ipv6Addr, text: &mut String) -> fmt::Result {
    let groups = address.segments();
    let zeros_at = |start: usize| groups[start..].iter().take_while(|&&group| group == 0).count();
    let (start, length) =
        (0..8).rev().map(|start| (start, zeros_at(start))).max_by_key(|gap| gap.1).unwrap_or_default();
    let spelled = |groups: &[u16]| groups.iter().map(|group| format!("{group:x}")).collect::<Vec<_>>().join(":");
    let ipv4 = Ipv4Addr::from(address.to_bits() as u32);
    match (start, length) {
        (_, 0) => text.write_str(&spelled(&groups)),
        (0, 6) => write!(text, "::{ipv4}"),
        (0, 5) if groups[5] == 0xffff => write!(text, "::ffff:{ipv4}"),
        _ => write!(text, "{}::{}", spelled(&groups[..start]), spelled(&groups[start + length..])),
    }
}

/// The stored bytes of a value that is written in any form that the server takes.
pub(super) fn parse(base: BaseType, text: &str) -> Option<Vec<u8>> {
    match base {
        BaseType::Uuid => hex::decode(text.replace('-', "")).ok(),
        BaseType::Inet4 => text.split('.').map(|part| part.parse().ok()).collect(),
        _ => Some(text.parse::<Ipv6Addr>().ok()?.octets().into()),
    }
}

pub(super) fn spell(base: BaseType, stored: &[u8]) -> Option<String> {
    match base {
        BaseType::Uuid => Some(Uuid::from_slice(stored).ok()?.to_string()),
        BaseType::Inet4 => Some(Ipv4Addr::from(<[u8; 4]>::try_from(stored).ok()?).to_string()),
        _ => {
            let mut text = String::new();
            spell_inet6(<[u8; 16]>::try_from(stored).ok()?.into(), &mut text).ok().map(|()| text)
        }
    }
}
