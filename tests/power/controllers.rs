//! Waking by IPMI, Redfish and magic packets.

use std::net::UdpSocket;
use std::time::Duration;

use serde_json::{Value, json};

use super::{CALM, Machine, OFF, assert_is_hidden, server, stand_in};
use crate::support::{Cluster, eventually};

fn listen(address: &str) -> UdpSocket {
    let socket = UdpSocket::bind(address).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket
}

/// Returns its sender.
fn catch(socket: &UdpSocket, mac: [u8; 6]) -> String {
    let mut packet = [0; 200];
    let (length, sender) = socket.recv_from(&mut packet).unwrap();
    assert_eq!(packet[..length], [vec![0xff; 6], mac.repeat(16)].concat());
    sender.ip().to_string()
}

#[test]
#[ignore = "needs tests/rigs/with-power"]
fn an_idle_node_powers_off_and_a_submit_wakes_it_through_ipmi() {
    let (cluster, server) = server();
    let lab = Machine::start(&cluster, "lab", &format!("--sleep-after 500ms {OFF} {CALM}"));
    let port = listen("127.0.0.1:0").local_addr().unwrap().port();
    cluster.write(
        "chassis",
        format!("case $* in 'set power 1') {} ;; 'get power') echo power:0 ;; esac\n", lab.on()),
    );
    let lan = format!(
        "startlan 1\naddr 127.0.0.1 {port}\npriv_limit admin\nallowed_auths_admin md5\nguid {}\nendlan",
        "7".repeat(32)
    );
    let chassis = format!("chassis_control \"sh {}\"", cluster.path("chassis").display());
    cluster.write("bmc.conf", format!("name \"lab\"\nset_working_mc 0x20\n{lan}\n{chassis}\nuser 2 true \"ops\" \"hunter2\" admin 10 md5\n"));
    cluster.write(
        "bmc.commands",
        "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 1 1 1 0x9f 1 1\nmc_enable 0x20\n",
    );
    let _controller = cluster.spawn_shell("exec ipmi_sim -n -p -c bmc.conf -f bmc.commands -s .");
    cluster.write("password", "hunter3\n");
    lab.set(&format!("--ipmi 127.0.0.1:{port} --bmc-cipher 3 --bmc-user ops --bmc-password-file password"));
    lab.await_off();

    let job = cluster.submit("-- true");
    lab.await_words("/reason", "check the controller's address, user and password");
    cluster.write("password", "\u{feff}hunter2\r\n");
    assert_eq!(cluster.await_state(job, "succeeded")["nodes"][0], "lab");
    assert_is_hidden(&cluster, &server, "hunter");
    lab.await_off();
}

#[test]
#[ignore = "needs tests/rigs/with-power"]
fn a_silent_controller_holds_nothing_up() {
    let (cluster, server) = server();
    let lab = Machine::start(&cluster, "lab", &format!("{OFF} {CALM}"));
    cluster.start_agent("other", "");
    let silent = listen("127.0.0.1:0");
    cluster.write("password", "hunter2");
    lab.set(&format!("--ipmi {} --bmc-cipher 3 --bmc-password-file password", silent.local_addr().unwrap()));
    cluster.dandori("node sleep lab").ok();
    cluster.dandori("node wake lab").ok();
    silent.recv(&mut [0; 200]).unwrap();
    assert_is_hidden(&cluster, &server, "hunter2");
    cluster.dandori("run -- true").ok();
    lab.await_words("/reason", "ipmitool");
}

#[test]
#[ignore = "needs tests/rigs/with-power"]
fn redfish_switches_the_emulators_system_on() {
    let ((cluster, _server), url) = (server(), std::env::var("RIG_REDFISH_URL").unwrap());
    let lab = Machine::start(&cluster, "lab", &format!("--sleep-after 200ms {OFF} {CALM}"));
    lab.set(&format!("--redfish {url}"));
    lab.await_off();
    let get = |path: &str| cluster.shell(&format!("curl -fsS {url}{path}")).ok().json();
    let system = get("/redfish/v1/Systems")["Members"][0]["@odata.id"].as_str().unwrap().to_owned();
    assert_eq!(get(&system)["PowerState"], "Off");
    let job = cluster.submit("-- true");
    eventually("it is on", || get(&system)["PowerState"].clone(), |state: &Value| state == "On");
    assert_eq!(lab.node()["state"], "waking");
    lab.switch_on();
    cluster.await_state(job, "succeeded");
}

#[test]
fn a_redfish_controller_that_refuses_the_password_is_the_nodes_reason() {
    let (cluster, server) = server();
    let lab = Machine::start(&cluster, "lab", &format!("{OFF} {CALM}"));
    let on = lab.on();
    let url = stand_in::serve(move |head, body| match head {
        _ if !head.contains("Basic b3BzOmh1bnRlcjI=") => (401, String::new()),
        _ if head.starts_with("POST /switch ") && body == r#"{"ResetType":"On"}"# => {
            std::process::Command::new("sh").args(["-c", &on]).status().unwrap();
            (204, String::new())
        }
        _ => (
            200,
            json!({"PowerState": "Off", "Actions": {"#ComputerSystem.Reset": {"target": "/switch"}}})
                .to_string(),
        ),
    });
    let flags = format!("--redfish {url}/redfish/v1/Systems/1 --bmc-user ops --bmc-password-file password");
    cluster.dandori(&format!("node set lab {flags}")).fails(1, "put that file on the server first");
    cluster.write("password", "hunter3");
    lab.set(&flags);
    cluster.dandori("node sleep lab").ok();
    lab.await_off();
    cluster.dandori("node wake lab").ok();
    lab.await_words("/reason", "refuses the user or the password");
    cluster.write("password", "hunter2");
    cluster.dandori("node wake lab").ok();
    cluster.await_node("lab", "up");
    assert_is_hidden(&cluster, &server, "hunter");
}

#[test]
#[ignore = "needs tests/rigs/with-power"]
fn a_magic_packet_comes_from_the_server_or_on_another_subnet_from_a_neighbour() {
    let cluster = Cluster::new();
    let _server = cluster.spawn("server --listen 10.3.0.1:0");
    eventually("the server answers", || cluster.dandori("status"), |status| status.status.success());
    let network = "set -e; ip addr add 10.4.0.1/24 dev switch
        for n in 1 2 3; do ip -n n$n link set eth0 address 02:00:00:00:00:0$n; done
        for n in 2 3; do
            ip -n n$n addr flush dev eth0; ip -n n$n addr add 10.4.0.1$n/24 dev eth0; ip -n n$n route add default via 10.4.0.1
        done";
    cluster.shell(network).ok();
    let ear = listen("0.0.0.0:9");
    let start = |name, after| {
        let flags = format!("--sleep-after {after} {OFF} {CALM}");
        Machine::start_within(&cluster, name, &flags, &format!("nsenter --net=/run/netns/{name}"))
    };
    let near = start("n1", "200ms");
    near.await_off();
    let (relay, far) = (start("n3", "5s"), start("n2", "200ms"));
    far.await_off();
    relay.await_words("/power/stays_up", "Wake-on-LAN needs one node up");

    for (machine, last, sender) in [(near, 1, "10.3.0.1"), (far, 2, "10.4.0.13")] {
        let job = cluster.submit(&format!("--node {} -- true", machine.name));
        assert_eq!(catch(&ear, [2, 0, 0, 0, 0, last]), sender);
        machine.switch_on();
        cluster.await_state(job, "succeeded");
        cluster.dandori(&format!("node drain {}", machine.name)).ok();
    }
}
