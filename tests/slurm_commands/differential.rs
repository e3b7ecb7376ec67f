//! The same shell lines on real Slurm and on dandori. Both have a node `node1` of 8 cores in a partition `main`, an
//! account `root`, and ids of five digits, so that columns line up alike. All tests share the one Slurm and its
//! cores: each should name its jobs by id, keep few running, and leave the node as it is.

mod reports;
mod sbatch;
mod srun;

use std::cell::RefCell;

use super::Slurm;
use crate::support::{Cluster, Process, eventually};

/// As in `tests/rigs/with-slurm`.
const FIRST_ID: u64 = 70_001;
const MOMENT: &str = "0000-00-00T00:00:00";

/// Slurm's side, then dandori's. Each has a working folder of its own.
const FOLDERS: [&str; 2] = ["real", "ours"];

pub struct Pair {
    cluster: Cluster,
    _daemons: [Process; 2],
    /// The name of each job, and its id on each side.
    jobs: RefCell<Vec<(String, [String; 2])>>,
    surprises: RefCell<Vec<String>>,
}

impl Pair {
    pub fn new() -> Self {
        let cluster = Cluster::new();
        let daemons = [cluster.start_server(""), cluster.start_agent("node1", "--cpus 8 --memory 16000M")];
        // An array takes an id for each task.
        let preparation = format!(
            "set -e; mkdir real ours; dandori queue set main; dandori project set root
             sbatch --hold --array 1-{} --wrap true; dandori cancel 1; dandori purge 1",
            FIRST_ID - 1
        );
        cluster.slurm(&preparation).ok();
        Self { cluster, _daemons: daemons, jobs: RefCell::default(), surprises: RefCell::default() }
    }

    fn spawn(&self, side: usize, script: &str) -> Process {
        let jobs = self.jobs.borrow();
        let ids: Vec<_> = jobs.iter().map(|(name, ids)| format!("{name}={}", ids[side])).collect();
        let script = format!("cd {}; {}\n{script}", FOLDERS[side], ids.join(" "));
        if side == 0 {
            let settings = std::env::var("SLURM_CONF").unwrap();
            return self.cluster.spawn_shell(&format!("export SLURM_CONF={settings}; {script}"));
        }
        let defaults =
            "export SBATCH_PARTITION=main SBATCH_ACCOUNT=root SLURM_PARTITION=main SLURM_ACCOUNT=root";
        self.cluster.spawn_slurm(&format!("{defaults}; {script}"))
    }

    /// Runs a script that must succeed on both sides, and returns what each printed.
    #[track_caller]
    pub fn run(&self, script: &str) -> [String; 2] {
        [0, 1].map(|side| self.spawn(side, script)).map(|mut process| process.finish().ok().text())
    }

    /// Runs `sbatch -J NAME ARGUMENTS`. In later scripts `$NAME` is its id.
    #[track_caller]
    pub fn submit(&self, name: &str, arguments: &str) {
        let ids = self.run(&format!("sbatch --parsable -J {name} {arguments}")).map(|id| id.trim().into());
        self.jobs.borrow_mut().push((name.into(), ids));
    }

    /// Waits until the script succeeds on both sides.
    #[track_caller]
    pub fn until(&self, script: &str) {
        for side in [0, 1] {
            let look = || self.spawn(side, script).finish();
            eventually(&format!("`{script}` holds in {}", FOLDERS[side]), look, |it| it.status.success());
        }
    }

    /// Each side's stdout, then its stderr with `! ` before each line, then a status other than 0 as `[exit 1]`.
    fn outputs(&self, script: &str) -> [String; 2] {
        [0, 1].map(|side| (side, self.spawn(side, script))).map(|(side, mut process)| {
            let finished = process.finish();
            let complaints: String = finished.stderr.lines().map(|line| format!("! {line}\n")).collect();
            let status =
                finished.status.code().filter(|&code| code != 0).map(|code| format!("[exit {code}]"));
            self.normalised(side, &format!("{}{complaints}{}", finished.text(), status.unwrap_or_default()))
        })
    }

    /// The id of a job `long` reads `#long`, that of `ok` `#ok##`, any other `#####`, the folder `$PWD`, and each
    /// moment as zeros.
    fn normalised(&self, side: usize, text: &str) -> String {
        let mut text = text.replace(self.cluster.path(FOLDERS[side]).to_str().unwrap(), "$PWD").into_bytes();
        let is_digit = |text: &[u8], at: usize| text.get(at).is_some_and(u8::is_ascii_digit);
        for at in 0..text.len() {
            let fits = |(offset, byte)| {
                if byte == b'0' { is_digit(&text, at + offset) } else { text.get(at + offset) == Some(&byte) }
            };
            let digits = (at..).take_while(|&at| is_digit(&text, at)).count();
            if MOMENT.bytes().enumerate().all(fits) {
                text[at..at + MOMENT.len()].copy_from_slice(MOMENT.as_bytes());
            } else if digits == 5 && text[at] == b'7' && (at == 0 || !is_digit(&text, at - 1)) {
                let jobs = self.jobs.borrow();
                let job = jobs.iter().find(|(_, ids)| ids[side].as_bytes() == &text[at..at + 5]);
                text[at..at + 5]
                    .copy_from_slice(format!("#{:#<4.4}", job.map_or("", |job| &job.0)).as_bytes());
            }
        }
        String::from_utf8(text).unwrap()
    }

    /// Both streams and the status must be the same, and not all empty.
    pub fn same(&self, script: &str) {
        let [slurm, ours] = self.outputs(script);
        if slurm != ours || slurm.is_empty() {
            self.surprises.borrow_mut().push(format!("$ {script}\n--- Slurm\n{slurm}\n--- dandori\n{ours}"));
        }
    }

    /// A deliberate difference, with what each side gives. White space at the ends does not count.
    pub fn differs(&self, script: &str, slurm: &str, ours: &str) {
        let outputs = self.outputs(script);
        if [outputs[0].trim(), outputs[1].trim()] != [slurm.trim(), ours.trim()] {
            self.surprises
                .borrow_mut()
                .push(format!("$ {script}\nexpected {:#?}\nfound {outputs:#?}", [slurm, ours]));
        }
    }
}

/// Fails the test with all the lines that gave a surprise.
impl Drop for Pair {
    fn drop(&mut self) {
        let ids: Vec<_> = self.jobs.borrow().iter().map(|(_, ids)| ids[0].clone()).collect();
        self.spawn(0, &format!("scancel {}", ids.join(" "))).finish();
        let surprises = self.surprises.take();
        assert!(surprises.is_empty() || std::thread::panicking(), "{}", surprises.join("\n\n"));
    }
}
