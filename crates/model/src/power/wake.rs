//! The ways to wake a machine.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, limits, refuse, schema_as, serde_as_text};

/// It holds no password, but a command may. So it is never shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Wake {
    /// What is not given is what the node's agent last told.
    Lan {
        mac: Option<Mac>,
        #[schema(value_type = Option<String>)]
        broadcast: Option<SocketAddrV4>,
    },
    /// The address is `HOST` or `HOST:PORT`.
    Ipmi { controller: Controller, cipher_suite: Option<u8> },
    /// The address is a URL, of the service or of one system.
    Redfish {
        controller: Controller,
        /// Any certificate will do.
        #[serde(default)]
        insecure: bool,
    },
    /// Run by `sh -c` on the server.
    Command(String),
}

/// A machine's management controller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Controller {
    pub address: String,
    pub user: Option<String>,
    /// On the server, which reads it at each use.
    pub password_file: Option<String>,
}

impl Wake {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Lan { .. } => "lan",
            Self::Ipmi { .. } => "ipmi",
            Self::Redfish { .. } => "redfish",
            Self::Command(_) => "command",
        }
    }

    pub fn check(&self) -> Result<(), Invalid> {
        match self {
            Self::Lan { .. } => Ok(()),
            Self::Command(command) => check_command("a wake command", command),
            Self::Ipmi { controller, .. } if controller.host_and_port().is_none() => {
                refuse!("the address for IPMI is HOST or HOST:PORT")
            }
            Self::Ipmi { controller, .. } => controller.check(),
            Self::Redfish { controller, .. } => {
                check_url("the address for Redfish", &controller.address).and(controller.check())
            }
        }
    }
}

impl Controller {
    pub fn host_and_port(&self) -> Option<(&str, Option<u16>)> {
        let address = self.address.as_str();
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().ok()?))
            }
            _ => (address, None),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
        (is_plain && !host.starts_with('-') && (1..=limits::NAME_BYTES).contains(&host.len()))
            .then_some((host, port))
    }

    fn check(&self) -> Result<(), Invalid> {
        if self
            .user
            .as_ref()
            .is_some_and(|user| user.len() > limits::NAME_BYTES || user.contains(char::is_control))
        {
            refuse!("a controller's user is at most {} bytes, on one line", limits::NAME_BYTES);
        }
        self.password_file.as_deref().map_or(Ok(()), |path| check_path("the password's file", path))
    }
}

pub(super) fn check_command(what: &str, command: &str) -> Result<(), Invalid> {
    if command.trim().is_empty() || command.len() > limits::COMMENT_BYTES || command.contains('\0') {
        refuse!("{what} is 1 to {} bytes; put a longer one in a script", limits::COMMENT_BYTES);
    }
    Ok(())
}

pub(super) fn check_path(what: &str, path: &str) -> Result<(), Invalid> {
    if !path.starts_with('/') || path.len() > limits::PATH_BYTES || path.contains(char::is_control) {
        refuse!("give the whole path of {what} on the server, from /");
    }
    Ok(())
}

pub(super) fn check_url(what: &str, url: &str) -> Result<(), Invalid> {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_graphic() && !"@?#".contains(c);
    if rest.is_empty()
        || rest.starts_with('/')
        || url.len() > limits::PATH_BYTES
        || !url.chars().all(is_plain)
    {
        refuse!("{what} is a URL such as https://HOST, with no user or password in it");
    }
    Ok(())
}

/// The address of a network card.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mac(pub [u8; 6]);

serde_as_text!(Mac);
schema_as!(Mac, String, "Such as `00:1b:21:3a:4c:5e`.");

impl Mac {
    /// What wakes it: six bytes of ones, and its address sixteen times.
    pub fn magic_packet(self) -> Vec<u8> {
        [[0xff; 6].to_vec(), self.0.repeat(16)].concat()
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl FromStr for Mac {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.trim().replace([':', '-', '.'], "");
        let is_sound = digits.len() == 12 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        match u64::from_str_radix(&digits, 16).map(u64::to_be_bytes) {
            Ok([_, _, bytes @ ..]) if is_sound => Ok(Self(bytes)),
            _ => refuse!("a MAC address has 12 hexadecimal digits, like 00:1b:21:3a:4c:5e"),
        }
    }
}

/// The network card by which a node reaches its server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Lan {
    pub mac: Mac,
    /// Of its subnet.
    #[schema(value_type = String)]
    pub broadcast: Ipv4Addr,
    /// The server is on that subnet too.
    pub has_server: bool,
}

impl Lan {
    /// Any will do, since the card looks only at what a packet holds. This one is for discarding.
    pub const PORT: u16 = 9;

    pub fn target(self) -> SocketAddrV4 {
        SocketAddrV4::new(self.broadcast, Self::PORT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controllers_address_is_a_host_and_no_option() {
        let read = |address: &str| {
            let controller = Controller { address: address.into(), user: None, password_file: None };
            controller.host_and_port().map(|(host, port)| (host.to_owned(), port))
        };
        assert_eq!(read("bmc-1.lab:624"), Some(("bmc-1.lab".into(), Some(624))));
        assert_eq!(read("fd00::1"), Some(("fd00::1".into(), None)));
        assert_eq!(read("[fd00::1]:623"), Some(("fd00::1".into(), Some(623))));
        assert_eq!(["", "-P", "a b", "a:b", "me:pw@bmc"].map(read), [const { None }; 5]);
    }
}
