//! uftrace's `task.txt`, which says which program each thread ran when.

use std::collections::HashMap;

#[derive(Default)]
pub struct Tasks {
    pub sessions: Vec<Session>,
    /// The process of each thread.
    processes: HashMap<u64, u64>,
    /// The parent of each forked process, and when.
    forks: HashMap<u64, (u64, u64)>,
}

/// One program in one process, and in the children that it forks.
pub struct Session {
    pub id: String,
    pub pid: u64,
    pub executable: String,
    since: u64,
}

impl Tasks {
    pub fn parse(text: &str) -> Self {
        let mut tasks = Self::default();
        for line in text.lines() {
            tasks.add(line);
        }
        tasks
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let field = |name: &str| line.split(' ').find_map(|word| word.strip_prefix(name));
        let number = |name: &str| field(name)?.parse::<u64>().ok();
        let since = field("timestamp=")?.replace('.', "").parse().ok()?;
        let pid = number("pid=")?;
        match line.split(' ').next()? {
            "SESS" => {
                let id = field("sid=").filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))?.into();
                let executable = line.split_once("exename=\"")?.1.strip_suffix('"')?.into();
                self.sessions.push(Session { id, pid, executable, since });
            }
            "TASK" => drop(self.processes.insert(number("tid=")?, pid)),
            "FORK" => drop(self.forks.insert(pid, (number("ppid=")?, since))),
            _ => {}
        }
        Some(())
    }

    pub fn process(&self, thread: u64) -> u64 {
        self.processes.get(&thread).copied().unwrap_or(thread)
    }

    /// The index of the session that a process was in at a time, and until when.
    pub fn session(&self, pid: u64, time: u64) -> Option<(usize, u64)> {
        let of = |pid| self.sessions.iter().enumerate().filter(move |(_, session)| session.pid == pid);
        let until = of(pid).map(|(_, session)| session.since).filter(|&since| since > time).min();
        let mut lineage =
            std::iter::successors(Some((pid, time)), |(pid, _)| self.forks.get(pid).copied()).take(64);
        let (index, _) =
            lineage.find_map(|(pid, time)| of(pid).rfind(|(_, session)| session.since <= time))?;
        Some((index, until.unwrap_or(u64::MAX)))
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn forks_in_a_circle_end(text in "((FORK|TASK|SESS) timestamp=[0-9.]{1,3} pid=[12] ppid=[12] sid=a exename=\".?\"\n){0,6}") {
        let tasks = Tasks::parse(&text);
        assert!(tasks.session(1, 50).is_none_or(|(index, until)| index < tasks.sessions.len() && until > 50));
    }
}
