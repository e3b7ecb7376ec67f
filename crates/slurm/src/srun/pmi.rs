//! PMI-1, by which the ranks of MPICH and its kin find each other: lines of `key=value` words on a socket.

use std::collections::HashMap;

use super::layout::Share;

/// MPICH's own bound on a line is 1024, and Intel MPI's 4096.
pub const LONGEST_LINE: u64 = 8 << 10;
const LONGEST_VALUE: usize = 1024;
const MAPPING: &str = "PMI_process_mapping";

pub type Pairs = Vec<(String, String)>;

/// What one node knows of the world.
pub struct Table {
    name: String,
    size: u32,
    values: HashMap<String, String>,
    /// Put here since the last barrier.
    news: Pairs,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    /// The rank has begun, and others may wait for it from now on.
    Welcome(&'static str),
    Line(String),
    /// The rank needs the others no more.
    Farewell(&'static str),
    /// It gets [`RELEASE`] when all ranks have come.
    Barrier,
    Abort(i32),
    /// Why the rank cannot be served.
    Refusal(&'static str),
}

pub const RELEASE: &str = "cmd=barrier_out";

impl Table {
    pub fn new(name: String, size: u32, mapping: Option<String>) -> Self {
        let values = mapping.map(|mapping| (MAPPING.into(), mapping)).into_iter().collect();
        Self { name, size, values, news: Vec::new() }
    }

    pub fn answer(&mut self, line: &str) -> Answer {
        let field = |name: &str| {
            line.split_ascii_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
        };
        Answer::Line(match field("cmd").unwrap_or_default() {
            "init" if field("pmi_version") == Some("1") => {
                return Answer::Welcome("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0");
            }
            "init" => {
                return Answer::Refusal(
                    "its MPI speaks PMI-2, and srun speaks PMI-1; unset I_MPI_PMI_LIBRARY, or use mpirun",
                );
            }
            "get_maxes" => format!("cmd=maxes kvsname_max=256 keylen_max=64 vallen_max={LONGEST_VALUE}"),
            "get_appnum" => "cmd=appnum appnum=0".into(),
            "get_universe_size" => format!("cmd=universe_size size={}", self.size),
            "get_my_kvsname" => format!("cmd=my_kvsname kvsname={}", self.name),
            "put" => {
                let pair = [field("key"), field("value")].map(|part| part.unwrap_or_default().to_owned());
                self.news.push(pair.clone().into());
                self.learn(vec![pair.into()]);
                "cmd=put_result rc=0 msg=success".into()
            }
            "get" => match field("key").and_then(|key| self.values.get(key)) {
                Some(value) => format!("cmd=get_result rc=0 msg=success value={value}"),
                None => "cmd=get_result rc=-1 msg=key_not_found value=unknown".into(),
            },
            "barrier_in" => return Answer::Barrier,
            "finalize" => return Answer::Farewell("cmd=finalize_ack"),
            "abort" => return Answer::Abort(field("exitcode").and_then(|it| it.parse().ok()).unwrap_or(1)),
            _ => return Answer::Refusal("it asked to spawn ranks or to publish a name, which needs mpirun"),
        })
    }

    pub fn take_news(&mut self) -> Pairs {
        std::mem::take(&mut self.news)
    }

    pub fn learn(&mut self, pairs: Pairs) {
        self.values.extend(pairs);
    }
}

/// Which ranks share a node, as blocks of a first node, a number of nodes and the ranks on each. Without it the
/// ranks find that out by themselves.
pub fn mapping(shares: &[Share]) -> Option<String> {
    let placed =
        (0..).zip(shares).flat_map(|(node, share)| share.ranks.iter().map(move |&rank| (rank, node)));
    let mut placed: Vec<(u32, u32)> = placed.collect();
    placed.sort_unstable();
    let mut blocks: Vec<(u32, u32, usize)> = Vec::new();
    for run in placed.chunk_by(|a, b| a.1 == b.1) {
        match blocks.last_mut() {
            Some((first, nodes, each)) if *first + *nodes == run[0].1 && *each == run.len() => *nodes += 1,
            _ => blocks.push((run[0].1, 1, run.len())),
        }
    }
    // A list that is too short is repeated.
    if blocks.iter().all(|block| *block == blocks[0]) {
        blocks.truncate(1);
    }
    let blocks: String =
        blocks.iter().map(|(first, nodes, each)| format!(",({first},{nodes},{each})")).collect();
    Some(format!("(vector{blocks})")).filter(|text| text.len() < LONGEST_VALUE - 100)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::srun::layout::Room;

    #[test]
    fn the_mapping_is_short_for_regular_layouts() {
        let of = |ranks: &[&[u32]]| {
            let share = |ranks: &&[u32]| Share { place: 0, ranks: ranks.to_vec(), room: Room::default() };
            mapping(&ranks.iter().map(share).collect::<Vec<_>>()).unwrap()
        };
        assert_eq!(of(&[&[0, 1], &[2, 3], &[4]]), "(vector,(0,2,2),(2,1,1))");
        assert_eq!(of(&[&[0, 2], &[1, 3]]), "(vector,(0,2,1))");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_one_node_puts_another_gets(key in "[!-~]{1,9}", value in "[!-~]{0,9}", noise in "(cmd=|get|abort|key=|\\PC| ){0,6}") {
            let [mut here, mut there] = [(); 2].map(|()| Table::new("world".into(), 2, None));
            there.answer(&noise);
            here.answer(&format!("cmd=put kvsname=world key={key} value={value}"));
            there.learn(here.take_news());
            let got = there.answer(&format!("cmd=get kvsname=world key={key}"));
            prop_assert_eq!(got, Answer::Line(format!("cmd=get_result rc=0 msg=success value={value}")));
        }
    }
}
