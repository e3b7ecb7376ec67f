//! What an MPI runs in place of ssh: `dandori-rsh HOST WORD...`, whose words are a line for a shell.

use std::ffi::{OsStr, OsString};
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use dandori_model::OsText;
use dandori_model::steps::Start;
use dandori_model::wire::Member;
use serde::{Deserialize, Serialize};

use crate::hardware::full_host_name;

/// A link to the binary, since a script could not be run from a spool that is mounted `noexec`.
pub const NAME: &str = "dandori-rsh";
const HOSTS: &str = "hosts.json";
const STAND_IN: &str = "dandori-place";

/// Each node has its own of these, or the MPI hands them on by itself.
const LOCAL_PREFIXES: [&str; 5] = ["DANDORI_", "OMPI_", "PMIX_", "PRTE_", "UFTRACE_"];
pub const LOCAL_NAMES: [&str; 6] =
    ["CUDA_VISIBLE_DEVICES", "HOME", "HOSTNAME", "PWD", "TMPDIR", "XDG_RUNTIME_DIR"];

/// Open MPI names its shared memory after the host, so two nodes with one name would write into each other's.
const KEEP_APART: &str = concat!(
    "export OMPI_MCA_btl_vader_backing_directory=",
    "\"${OMPI_MCA_btl_vader_backing_directory:-${DANDORI_HOSTFILE%/*}}\"\n"
);

/// A node as an MPI knows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub node: String,
    pub address: Option<String>,
    /// The job's. An older keeper does not say.
    pub cpus: Option<u32>,
}

impl Host {
    pub fn is_on_loopback(&self) -> bool {
        self.address.as_ref().is_some_and(|it| it.parse().is_ok_and(|address: IpAddr| address.is_loopback()))
    }
}

/// A node keeps its name unless an MPI would cut that at a dot, read it as a number, or take it for this machine.
pub(super) fn hosts(members: &[Member], own_name: &str) -> Vec<Host> {
    let own_stem = own_name.split('.').next().unwrap_or_default();
    let is_usable = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && !name.contains('.')
            && !name.starts_with(STAND_IN)
            && ![own_stem, "localhost"].iter().any(|local| local.eq_ignore_ascii_case(name))
    };
    let host = |(place, Member { node, address, cpus, .. }): (usize, &Member)| {
        let name = match place {
            0 => own_name.into(),
            _ if is_usable(node) => node.clone(),
            _ => format!("{STAND_IN}{place}"),
        };
        Host { name, node: node.clone(), address: address.clone(), cpus: Some(*cpus) }
    };
    members.iter().enumerate().map(host).collect()
}

pub(super) fn install(folder: &Path, binary: &Path, hosts: &[Host]) -> io::Result<()> {
    fs::write(folder.join(HOSTS), serde_json::to_vec(hosts)?)?;
    fs::remove_file(folder.join(NAME)).ok();
    std::os::unix::fs::symlink(binary, folder.join(NAME))
}

/// What the launcher was asked for.
#[derive(Debug, PartialEq)]
pub struct Launch {
    /// Null for this very node.
    pub place: Option<u32>,
    pub start: Start,
    /// MPICH's `mpiexec` does not watch its launchers, and would wait for ever for one that has failed.
    pub is_unwatched: bool,
}

/// Where the job that this process runs in has the files that tell of its nodes. In a batch system a job
/// has only the host file, since no keeper there could start a step on another node.
pub fn folder() -> Option<PathBuf> {
    let folder = PathBuf::from(env::var_os("DANDORI_HOSTFILE")?).parent()?.to_owned();
    folder.join(HOSTS).exists().then_some(folder)
}

pub fn read_hosts(folder: &Path) -> Result<Vec<Host>> {
    let file = folder.join(HOSTS);
    let hosts = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(serde_json::from_slice(&hosts)?)
}

/// Reads this process's arguments and variables.
pub fn launch() -> Result<Launch> {
    let folder = folder().context("this is not inside a job with --nodes or --ranks-per-node")?;
    let here = env::var("DANDORI_PLACE").ok().and_then(|place| place.parse().ok()).unwrap_or(0);
    let origin = Origin { hosts: read_hosts(&folder)?, here, folder, host_name: full_host_name() };
    origin.launch(&env::args_os().skip(1).map(by_common_path).collect::<Vec<_>>(), env::vars_os())
}

/// An MPI in a conda environment finds its daemon beside itself, by a path that only this node has.
fn by_common_path(word: OsString) -> OsString {
    match (word.to_str(), env::var(crate::stage::IMAGE), env::var("CONDA_PREFIX")) {
        (Some(text), Ok(real), Ok(common)) if !real.is_empty() => text.replace(&real, &common).into(),
        _ => word,
    }
}

/// The node on which the launcher runs.
struct Origin {
    hosts: Vec<Host>,
    here: usize,
    folder: PathBuf,
    host_name: String,
}

impl Origin {
    fn launch(
        &self,
        words: &[OsString],
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> Result<Launch> {
        let options = words.iter().take_while(|word| word.as_bytes().starts_with(b"-")).count();
        let (name, words) =
            words[options..].split_first().with_context(|| format!("write {NAME} NODE COMMAND"))?;
        let find = |key: fn(&Host) -> &str| self.hosts.iter().position(|host| name == key(host));
        let place = find(|host| &host.name).or_else(|| find(|host| &host.node)).with_context(|| {
            format!(
                "{name:?} is not a node of this job; leave the hosts to dandori, which tells the MPI of them"
            )
        })?;
        let shell = |line: Vec<u8>| vec!["/bin/sh".into(), "-c".into(), OsText(line)];
        let is_unwatched = words.iter().any(|word| word == "--control-port");
        if place == self.here {
            let start = Start { command: shell(self.line_for(place, words)), ..Start::default() };
            return Ok(Launch { place: None, start, is_unwatched });
        }
        let line = [self.preamble(place)?.into_bytes(), self.line_for(place, words)].concat();
        let variables = variables.filter(|(name, value)| self.travels(name, value));
        let variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
        let start = Start { command: shell(line), variables, window: None };
        Ok(Launch { place: Some(place.try_into()?), start, is_unwatched })
    }

    /// Nodes with one address are surely one machine. Containers may have addresses of their own, and one name.
    fn preamble(&self, place: usize) -> Result<String> {
        if self.hosts[..place].iter().any(|host| host.address == self.hosts[place].address) {
            return Ok(KEEP_APART.into());
        }
        let name = shlex::try_quote(&self.host_name)?;
        Ok(format!(
            "read -r host </proc/sys/kernel/hostname\nif [ \"$host\" = {name} ]; then\n{KEEP_APART}fi\n"
        ))
    }

    fn line_for(&self, place: usize, mut words: &[OsString]) -> Vec<u8> {
        let mut line = Vec::new();
        loop {
            words = match words {
                // The other node has such a file too, and its own variable says where.
                [flag, _, value, rest @ ..]
                    if flag.as_bytes().ends_with(b"mca") && self.is_own_file(value) =>
                {
                    rest
                }
                [flag, value, rest @ ..] if flag == "--control-port" || flag == "--upstream-host" => {
                    line.extend([
                        flag.clone(),
                        self.by_address(value, place).unwrap_or_else(|| value.clone()),
                    ]);
                    rest
                }
                [word, rest @ ..] => {
                    line.push(word.clone());
                    rest
                }
                [] => return line.join(OsStr::new(" ")).as_bytes().into(),
            };
        }
    }

    /// `HOST[:PORT]` with this node's address for its host name, which the node in `place` may not know.
    fn by_address(&self, word: &OsStr, place: usize) -> Option<OsString> {
        let port = word
            .to_str()?
            .strip_prefix(&self.host_name)
            .filter(|rest| rest.is_empty() || rest.starts_with(':'))?;
        let own = self
            .hosts
            .get(self.here)
            .filter(|own| !own.is_on_loopback() || self.hosts[place].is_on_loopback())?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        own.address
            .as_ref()
            .filter(|it| it.chars().all(is_plain))
            .map(|address| format!("{address}{port}").into())
    }

    fn is_own_file(&self, value: &OsStr) -> bool {
        let value = value.as_bytes();
        Path::new(OsStr::from_bytes(value.strip_prefix(b"\"").unwrap_or(value))).starts_with(&self.folder)
    }

    /// Ranks get what the job's script has exported, as by `module load`.
    fn travels(&self, name: &OsStr, value: &OsStr) -> bool {
        !LOCAL_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
            && !LOCAL_NAMES.iter().any(|local| name == *local)
            && !self.is_own_file(value)
            && (name != "LD_PRELOAD" || !value.to_string_lossy().contains("libmcount"))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn origin(nodes: &[(&str, &str)]) -> Origin {
        let member = |&(node, address): &(&str, &str)| Member {
            node: node.into(),
            address: Some(address.into()),
            cpus: 1,
            ranks: 1,
            share: 0.5,
            is_whole: false,
        };
        let hosts = hosts(&nodes.iter().map(member).collect::<Vec<_>>(), "box.lab");
        Origin { hosts, here: 0, folder: "/run/1".into(), host_name: "box.lab".into() }
    }

    fn launch(origin: &Origin, line: &str) -> Result<Launch> {
        let variables =
            [("A", "1"), ("CUDA_VISIBLE_DEVICES", "0"), ("DANDORI_NODE", "a"), ("B", "/run/1/hosts")];
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        origin.launch(&line.split(' ').map(OsString::from).collect::<Vec<_>>(), variables)
    }

    fn last_line(launch: &Launch) -> String {
        launch.start.command[2].lossy().lines().last().unwrap().into()
    }

    #[test]
    fn what_holds_only_on_the_first_node_stays_there() {
        let origin = origin(&[("a", "10.0.0.1"), ("b", "10.0.0.2")]);
        let orted = launch(&origin, r#"b orted -mca agent "/run/1/rsh" -mca other "/run/12""#).unwrap();
        assert_eq!((orted.place, last_line(&orted)), (Some(1), r#"orted -mca other "/run/12""#.into()));
        assert_eq!(orted.start.variables, [("A".into(), "1".into())]);
        assert_eq!(launch(&origin, "box.lab true").unwrap().place, None);
        assert!(launch(&origin, "c true").unwrap_err().to_string().contains("not a node of this job"));
    }

    #[test]
    fn a_proxy_calls_back_by_an_address_that_it_can_reach() {
        let line = |first, to| {
            let origin = origin(&[("a", first), ("b", "10.0.0.2")]);
            last_line(&launch(&origin, &format!("-x b proxy --control-port {to}")).unwrap())
        };
        assert_eq!(line("10.0.0.1", "box.lab:99"), "proxy --control-port 10.0.0.1:99");
        assert_eq!(line("10.0.0.1", "chosen:99"), "proxy --control-port chosen:99");
        assert_eq!(line("127.0.0.1", "box.lab:99"), "proxy --control-port box.lab:99");
        assert_eq!(line("$(reboot)", "box.lab:99"), "proxy --control-port box.lab:99");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_host_leads_to_its_own_node_whatever_the_words(
            nodes in prop::collection::btree_set("box|box\\.lab|localhost|dandori-place[0-3]|[a1][b.]{0,2}", 1..6),
            words in "((-mca|--control-port|box\\.lab:1|\"/run/1/x\"|\\PC{0,3}) ){0,6}",
        ) {
            let origin = origin(&nodes.iter().map(|node| (node.as_str(), "10.0.0.1")).collect::<Vec<_>>());
            prop_assert_eq!(origin.hosts.iter().map(|host| &host.name).collect::<BTreeSet<_>>().len(), nodes.len());
            for (place, host) in (0..).zip(&origin.hosts) {
                let launch = launch(&origin, &format!("{} {words}", host.name)).unwrap();
                prop_assert_eq!(launch.place.unwrap_or(0), place);
            }
        }
    }
}
