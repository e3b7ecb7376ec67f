//! What a job on several nodes is told of them, in its own words and in those of each MPI.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use dandori_model::wire::{Gang, Member};
use dandori_model::{Launch, Program};

use super::launcher::{self, Host};
use crate::hardware::full_host_name;

/// A variable that the job gets unless it has set that, or one of its rivals.
struct Default {
    name: &'static str,
    value: OsString,
    rivals: &'static [&'static str],
}

fn default(name: &'static str, value: impl Into<OsString>) -> Default {
    Default { name, value: value.into(), rivals: &[] }
}

impl Default {
    fn unless(self, rivals: &'static [&'static str]) -> Self {
        Self { rivals, ..self }
    }
}

/// What is done about the traffic between ranks.
#[derive(Default)]
pub struct Ranks {
    /// For each rank, the place of its node. Otherwise they fill one node after another.
    pub order: Option<Vec<usize>>,
    /// The folder in which they record it.
    pub trace: Option<PathBuf>,
}

/// Whether the job has its own say in where ranks go. An MPI refuses to be told twice.
pub fn places_ranks(launch: &Launch) -> bool {
    const FLAGS: [&str; 21] = [
        "map-by",
        "rank-by",
        "npernode",
        "N",
        "npersocket",
        "pernode",
        "ppn",
        "perhost",
        "bynode",
        "byslot",
        "rr",
        "H",
        "host",
        "hosts",
        "hostfile",
        "machinefile",
        "f",
        "rf",
        "rankfile",
        "nolocal",
        "oversubscribe",
    ];
    let script = if let Program::Script { text, .. } = &launch.program { &text.0[..] } else { &[] };
    let command = launch.program.words().into_iter().map(|word| word.0).collect::<Vec<_>>().join(&b' ');
    let text = String::from_utf8_lossy(&[&command[..], script].join(&b'\n')).replace("\\\n", " ");
    let lines =
        text.split(['\n', ';', '|', '&']).filter_map(|line| line.find("mpi").map(|start| &line[start..]));
    let mut flags = lines.flat_map(str::split_whitespace).filter_map(|word| word.strip_prefix('-'));
    text.contains("rmaps")
        || flags.any(|flag| FLAGS.contains(&flag.trim_start_matches('-').split('=').next().unwrap_or(flag)))
}

struct Layout<'a> {
    members: &'a [Member],
    hosts: Vec<Host>,
    folder: &'a Path,
    /// Ranks can have a core each, and no other job can want the same.
    is_bound: bool,
    ranks: Ranks,
}

/// Writes the files of a parallel job into the run's private `folder`, and returns the variables to set.
/// `binary` is a path by which the job can run dandori, and `stated` looks up a variable of the job's own.
pub fn gang_variables(
    gang: &Gang,
    folder: &Path,
    binary: &Path,
    stated: &dyn Fn(&str) -> Option<OsString>,
    ranks: Ranks,
) -> io::Result<Vec<(OsString, OsString)>> {
    let members = &gang.members[..];
    let own =
        members.get(gang.place as usize).ok_or_else(|| io::Error::other("the node is not in its gang"))?;
    let is_bound = members.iter().all(|it| it.is_whole && it.ranks == it.cpus) && has_whole_machine(own.cpus);
    let layout =
        Layout { members, hosts: launcher::hosts(members, &full_host_name()), folder, is_bound, ranks };
    launcher::install(folder, binary, &layout.hosts)?;

    let threads = default("OMP_NUM_THREADS", (own.cpus / own.ranks.max(1)).max(1).to_string());
    let mut defaults = vec![threads];
    defaults.extend([layout.open_mpi()?, layout.mpich()?, layout.intel()?].into_iter().flatten());
    defaults.retain(|it| it.rivals.iter().chain([&it.name]).all(|name| stated(name).is_none()));

    let list = |items: Vec<String>| OsString::from(items.join(","));
    let ours = [
        ("DANDORI_HOSTFILE", layout.file("nodes", |_, member, _| member.node.clone())?),
        ("DANDORI_SHARES", list(members.iter().map(|member| member.share.to_string()).collect())),
        ("DANDORI_RANKS", own.ranks.to_string().into()),
        ("DANDORI_PLACE", gang.place.to_string().into()),
        ("DANDORI_DEFAULTS", list(defaults.iter().map(|it| it.name.into()).collect())),
    ];
    let all = ours.into_iter().chain(defaults.into_iter().map(|it| (it.name, it.value)));
    Ok(all.map(|(name, value)| (name.into(), value)).collect())
}

/// An agent may offer fewer cores than there are, or be confined to some, and an MPI binds to the first that it sees.
fn has_whole_machine(cpus: u32) -> bool {
    // SAFETY: it touches no memory.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    u32::try_from(online) == Ok(cpus)
        && rustix::thread::sched_getaffinity(None).is_ok_and(|set| set.count() == cpus)
}

impl Layout<'_> {
    /// Writes a line for each node, and returns the path.
    fn file(&self, name: &str, line: impl Fn(usize, &Member, &str) -> String) -> io::Result<OsString> {
        let nodes = self.members.iter().zip(&self.hosts).enumerate();
        let text: String =
            nodes.map(|(place, (member, host))| line(place, member, &host.name) + "\n").collect();
        let path = self.folder.join(name);
        fs::write(&path, text).map(|()| path.into())
    }

    /// As [`Self::file`], or with a line for each rank if they have an order. `line` gets the ranks that it stands for.
    fn slots(&self, name: &str, line: impl Fn(usize, &str, u32) -> String) -> io::Result<OsString> {
        let Some(order) = &self.ranks.order else {
            return self.file(name, |place, member, host| line(place, host, member.ranks));
        };
        let hosts = order.iter().filter_map(|&place| Some((place, self.hosts.get(place)?)));
        let path = self.folder.join(name);
        fs::write(&path, hosts.map(|(place, host)| line(place, &host.name, 1) + "\n").collect::<String>())?;
        Ok(path.into())
    }

    fn launcher(&self) -> OsString {
        self.folder.join(launcher::NAME).into()
    }

    /// Version 4 has `OMPI_` names for its runtime, and version 5 has `PRTE_` ones.
    fn open_mpi(&self) -> io::Result<Vec<Default>> {
        let hosts = self.slots("hosts.openmpi", |place, name, ranks| match self.ranks.order {
            // Its sequential mapper knows no `localhost`, and counts a slot for each line that gives none.
            Some(_) => name.into(),
            None => format!("{} slots={ranks}", if place == 0 { "localhost" } else { name }),
        })?;
        let binding = if self.is_bound { "core:overload-allowed,if-supported" } else { "none" };
        let mut defaults = vec![
            default("OMPI_MCA_orte_default_hostfile", &hosts).unless(&["PRTE_MCA_prte_default_hostfile"]),
            default("PRTE_MCA_prte_default_hostfile", &hosts).unless(&["OMPI_MCA_orte_default_hostfile"]),
            default("OMPI_MCA_plm_rsh_agent", self.launcher())
                .unless(&["OMPI_MCA_orte_rsh_agent", "PRTE_MCA_plm_ssh_agent"]),
            default("PRTE_MCA_plm_ssh_agent", self.launcher()).unless(&["OMPI_MCA_plm_rsh_agent"]),
            // The daemons then detach, and need the server no more.
            default("OMPI_MCA_plm_rsh_no_tree_spawn", "1"),
            default("PRTE_MCA_plm_ssh_no_tree_spawn", "1"),
            // Slurm's variables would make it pass over the host file and the launcher.
            default("OMPI_MCA_ras", "^slurm"),
            default("PRTE_MCA_ras", "^slurm"),
            default("OMPI_MCA_plm", "^slurm"),
            default("PRTE_MCA_plm", "^slurm"),
            default("OMPI_MCA_if_base_do_not_resolve", "1"),
            default("OMPI_MCA_hwloc_base_binding_policy", binding)
                .unless(&["PRTE_MCA_hwloc_default_binding_policy"]),
            default("PRTE_MCA_hwloc_default_binding_policy", binding.replace(',', ":"))
                .unless(&["OMPI_MCA_hwloc_base_binding_policy"]),
        ];
        if self.ranks.order.is_some() {
            const RIVALS: &[&str] =
                &["OMPI_MCA_rmaps", "OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"];
            defaults.push(default("OMPI_MCA_rmaps_base_mapping_policy", "seq").unless(RIVALS));
        }
        if let Some(folder) = &self.ranks.trace {
            defaults.extend([
                // What collectives send counts too, and each rank writes a file.
                default("OMPI_MCA_pml_monitoring_enable", "2"),
                default("OMPI_MCA_pml_monitoring_enable_output", "3"),
                default("OMPI_MCA_pml_monitoring_filename", folder.join("traffic")),
            ]);
        }
        // Left to itself it never uses loopback between nodes, and one machine may have nothing else.
        if self.hosts.len() > 1 && self.hosts.iter().all(Host::is_on_loopback) {
            defaults
                .push(default("OMPI_MCA_btl_tcp_if_include", "lo").unless(&["OMPI_MCA_btl_tcp_if_exclude"]));
        }
        Ok(defaults)
    }

    fn mpich(&self) -> io::Result<Vec<Default>> {
        let hosts = self.slots("hosts.mpich", |_, name, ranks| format!("{name}:{ranks}"))?;
        const LAUNCHERS: &[&str] =
            &["HYDRA_LAUNCHER", "HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP", "HYDRA_BOOTSTRAP_EXEC"];
        let mut defaults = vec![
            default("HYDRA_HOST_FILE", hosts),
            default("HYDRA_LAUNCHER", "rsh").unless(LAUNCHERS),
            default("HYDRA_LAUNCHER_EXEC", self.launcher()).unless(LAUNCHERS),
            // It would start here the ranks of any node whose name leads to this machine.
            default("HYDRA_LAUNCHER_AUTOFORK", "0").unless(LAUNCHERS),
            // It would give every rank the first node's GPUs. The launcher hands on the other variables.
            default("HYDRA_ENV", "none").unless(LAUNCHERS),
            default("HYDRA_RMK", "user"),
            default("HYDRA_HOSTNAME_PROPAGATION", "0"),
        ];
        defaults.extend(self.is_bound.then(|| default("HYDRA_BINDING", "core")));
        Ok(defaults)
    }

    fn intel(&self) -> io::Result<Vec<Default>> {
        const LAUNCHERS: &[&str] = &["I_MPI_HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP_EXEC"];
        let ranks = self.members.iter().map(|member| member.ranks).min().unwrap_or(1);
        let mut defaults = vec![
            default("I_MPI_HYDRA_HOST_FILE", self.file("hosts.intel", |_, _, name| name.into())?),
            default("I_MPI_PERHOST", ranks.to_string()),
            default("I_MPI_HYDRA_BOOTSTRAP", "rsh").unless(LAUNCHERS),
            default("I_MPI_HYDRA_BOOTSTRAP_EXEC", self.launcher()).unless(LAUNCHERS),
            // Only the first node starts others.
            default("I_MPI_HYDRA_BRANCH_COUNT", "0").unless(LAUNCHERS),
        ];
        defaults.extend((!self.is_bound).then(|| default("I_MPI_PIN", "off")));
        Ok(defaults)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn what_the_job_has_set_is_left_alone_with_all_that_would_undo_it() {
        let member = |node: &str, share| Member {
            node: node.into(),
            address: Some("127.0.0.1".into()),
            cpus: 6,
            ranks: 2,
            share,
            is_whole: false,
        };
        let gang = Gang { members: vec![member("one", 0.75), member("two", 0.25)], place: 1 };
        let folder = tempfile::tempdir().unwrap();
        let variables = |stated: &[&str]| -> BTreeMap<String, String> {
            let stated = |name: &str| stated.contains(&name).then(|| "mine".into());
            let all = gang_variables(&gang, folder.path(), Path::new("/bin/true"), &stated, Ranks::default())
                .unwrap();
            all.into_iter()
                .map(|(name, value)| (name.into_string().unwrap(), value.into_string().unwrap()))
                .collect()
        };
        let all = variables(&[]);
        assert_eq!(fs::read_to_string(&all["DANDORI_HOSTFILE"]).unwrap(), "one\ntwo\n");
        assert_eq!((&*all["DANDORI_SHARES"], &*all["OMP_NUM_THREADS"]), ("0.75,0.25", "3"));

        let rest = variables(&["OMP_NUM_THREADS", "HYDRA_BOOTSTRAP", "OMPI_MCA_btl_tcp_if_exclude"]);
        for name in ["OMP_NUM_THREADS", "HYDRA_LAUNCHER", "HYDRA_ENV", "OMPI_MCA_btl_tcp_if_include"] {
            assert!(all.contains_key(name) && !rest.contains_key(name), "{name}");
            assert!(!rest["DANDORI_DEFAULTS"].split(',').any(|listed| listed == name), "{name}");
        }
        assert!(rest.contains_key("HYDRA_HOST_FILE"));
    }
}
