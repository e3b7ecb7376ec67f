//! How much a bridge may have in the other system at once.

use dandori_agent::identity::Offer;
use dandori_model::bridge::{Cluster, Machines, System};
use dandori_model::{Resources, Size, limits};

/// A shared cluster's owners would frown on more from one user who has not asked for it.
const USUAL_CPUS: u64 = 1000;
/// Short tasks wait in the bridge, so that a small cluster does not stand idle during an exchange.
const FEWEST_CPUS: u64 = 64;
const USUAL_CPUS_OF_A_DANDORI: u64 = 10_000;

/// What is not stated follows from the cluster: its cores within bounds, and the memory that goes with so many.
/// Neither is less than the largest machine has.
pub fn capacity(offer: Offer, cluster: &Cluster) -> Resources {
    let machines = || cluster.machines.iter().filter(|machines| machines.count > 0);
    let total =
        |each: fn(&Machines) -> u64| machines().map(|it| f64::from(it.count) * each(it) as f64).sum::<f64>();
    let most = |each: fn(&Machines) -> u64| machines().map(each).max().unwrap_or(0);
    let all_cpus = total(|it| it.cpus.into());
    let cap = if cluster.system == System::Dandori { USUAL_CPUS_OF_A_DANDORI } else { USUAL_CPUS };
    let usual = (all_cpus as u64).clamp(FEWEST_CPUS, cap).max(most(|it| it.cpus.into()));
    let cpus = offer.cpus.unwrap_or(usual.min(limits::CPUS.into()) as u32);
    let share = total(|it| it.memory.0) * f64::from(cpus) / all_cpus.max(1.0);
    let usual = Size((share as u64).max(most(|it| it.memory.0))).clamp(Size::mib(1), limits::MEMORY);
    Resources { cpus, memory: offer.memory.unwrap_or(usual) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offered(cpus: Option<u32>, machines: &[(u32, u32, u64)]) -> (u32, u64) {
        let sized = |&(count, cpus, gib): &(u32, u32, u64)| Machines {
            count,
            cpus,
            memory: Size(gib << 30),
            gpus: 0,
        };
        let machines = machines.iter().map(sized).collect();
        let cluster = Cluster { system: System::Slurm, machines, max_time: None, max_nodes: None };
        let Resources { cpus, memory } = capacity(Offer { cpus, memory: None }, &cluster);
        (cpus, memory.0 >> 30)
    }

    #[test]
    fn a_small_cluster_is_offered_whole_and_a_large_one_in_part() {
        assert_eq!(offered(None, &[(20, 8, 16), (1, 4, 64)]), (164, 384));
        assert_eq!(offered(None, &[(1, 2, 4)]), (64, 128));
        assert_eq!(offered(None, &[(500, 64, 256)]), (1000, 4000));
        assert_eq!(offered(None, &[(4, 2048, 8192)]), (2048, 8192));
        assert_eq!(offered(None, &[]), (64, 0));
    }

    #[test]
    fn memory_goes_with_the_stated_cores_and_lets_the_largest_job_in() {
        assert_eq!(offered(Some(64), &[(2, 8, 16)]), (64, 128));
        assert_eq!(offered(Some(2), &[(2, 8, 16)]), (2, 16));
    }
}
