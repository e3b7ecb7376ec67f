//! Sends a machine the signal to start. A machine that is on ignores each of them.

use std::fs::File;
use std::io::Read;
use std::net::{Ipv4Addr, UdpSocket};
use std::process::Command;

use dandori_model::Span;
use dandori_model::power::{Controller, Wake};

use crate::{program, redfish};

const PATIENCE: Span = Span::seconds(60);
const PASSWORD_BYTES: u64 = 4096;

pub fn wake(node: &str, wake: &Wake) -> Result<(), String> {
    match wake {
        Wake::Lan { mac: Some(mac), broadcast: Some(target) } => {
            let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0));
            let sent = socket
                .and_then(|it| it.set_broadcast(true).and_then(|()| it.send_to(&mac.magic_packet(), target)));
            sent.map(drop).map_err(|error| format!("its magic packet cannot be sent to {target}: {error}"))
        }
        Wake::Lan { .. } => Err("its network card is not known".into()),
        Wake::Ipmi { controller, cipher_suite } => ipmi(controller, *cipher_suite),
        Wake::Redfish { controller, insecure } => {
            redfish::power_on(controller, &password(controller)?, !insecure)
        }
        Wake::Command(text) => program::run(program::shell(text).env("DANDORI_NODE", node), PATIENCE)
            .map(drop)
            .map_err(|failure| format!("its wake command {}", failure.words)),
    }
}

/// Whether this machine can read the password that a wake will need.
pub fn check_password(wake: &Wake) -> Result<(), String> {
    match wake {
        Wake::Ipmi { controller, .. } | Wake::Redfish { controller, .. } => password(controller).map(drop),
        Wake::Lan { .. } | Wake::Command(_) => Ok(()),
    }
}

/// The first line of its file.
fn password(controller: &Controller) -> Result<String, String> {
    let Some(path) = &controller.password_file else { return Ok(String::new()) };
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(PASSWORD_BYTES).read_to_string(&mut text));
    read.map_err(|error| format!("the password cannot be read from {path}: {error}"))?;
    Ok(text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default().into())
}

fn ipmi(controller: &Controller, cipher_suite: Option<u8>) -> Result<(), String> {
    let (host, port) = controller.host_and_port().ok_or("its controller has no valid address")?;
    let mut command = Command::new("ipmitool");
    // It sends each packet twice, two seconds apart, and takes the password from its environment.
    command.args(["-I", "lanplus", "-N", "2", "-R", "2", "-E", "-H", host]);
    command.env("IPMI_PASSWORD", password(controller)?).env_remove("IPMITOOL_PASSWORD");
    let options = [
        ("-p", port.map(|it| it.to_string())),
        ("-C", cipher_suite.map(|it| it.to_string())),
        ("-U", controller.user.clone()),
    ];
    command.args(options.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten());
    program::run(command.args(["chassis", "power", "on"]), PATIENCE).map(drop).map_err(|failure| {
        // It says the same of a silent controller as of a wrong password.
        let advice = match failure.status {
            _ if failure.words.contains("Unable to establish") => {
                "; check the controller's address, user and password"
            }
            None if failure.words.contains("No such file") => "; install it on the server",
            _ => "",
        };
        format!("ipmitool {}{advice}", failure.words)
    })
}
