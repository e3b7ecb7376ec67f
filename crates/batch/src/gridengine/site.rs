//! What a site has called its resources and parallel environments, and so how to ask it for something.

use std::collections::BTreeMap;

use dandori_model::Span;

use crate::commands::Commands;
use crate::dialect::{loosest, unanswered, unreadable, words};
use crate::{Error, Needs, values};

/// Those that a site may count memory in. The last three limit address space, which is more than a job uses.
const MEMORY: [&str; 7] = ["m_mem_free", "mem_free", "h_rss", "virtual_free", "h_vmem", "s_vmem", "h_data"];
const GPUS: [&str; 6] = ["gpu", "gpus", "ngpus", "num_gpu", "gpu_card", "cuda"];

#[derive(Debug, Default)]
pub struct Site {
    pub queues: Vec<String>,
    pub max_time: Option<Span>,
    /// Those that can be requested.
    resources: BTreeMap<String, Counted>,
    exclusive: Option<String>,
    /// Each with its allocation rule.
    environments: Vec<(String, String)>,
    /// The operator's.
    pub chosen: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Counted {
    Not,
    ForEachSlot,
    Once,
}

/// The lines of `qconf`, as pairs.
pub fn settings(text: &str) -> Vec<(String, String)> {
    let pair = |line: &str| {
        line.split_once(char::is_whitespace).map(|(key, value)| (key.into(), value.trim().into()))
    };
    text.replace("\\\n", " ").lines().filter_map(pair).collect()
}

fn setting(text: &str, key: &str) -> Result<String, Error> {
    let found = settings(text).into_iter().find(|(it, _)| it == key);
    found.map(|(_, value)| value).ok_or_else(|| unreadable("qconf", text))
}

impl Site {
    pub fn survey(commands: &Commands, queue: Option<&str>) -> Result<Self, Error> {
        let mut site = Self::with_resources(&commands.output("qconf", &["-sc"]).map_err(unanswered)?);
        let queues = match queue {
            Some(names) => names.into(),
            None => commands.output("qconf", &["-sql"])?,
        };
        // A queue may be named with some of its hosts: `all.q@@big`.
        site.queues =
            queues.split([',', '\n']).filter_map(|name| name.split('@').next()).map(String::from).collect();
        site.queues.retain(|name| !name.is_empty());
        let (mut times, mut offered) = (Vec::new(), String::new());
        for queue in &site.queues {
            let advise = |error| Error(format!("{error}; give --partition a queue that qconf -sql shows"));
            let text = commands.output("qconf", &["-sq", queue]).map_err(advise)?;
            // Exceptions for hosts follow a comma.
            let limit =
                |key| setting(&text, key).map(|value| value.split(',').next().and_then(values::clock));
            times.push(limit("h_rt")?.into_iter().chain(limit("s_rt")?).min());
            offered += &format!("{} ", setting(&text, "pe_list")?);
        }
        site.max_time = loosest(times);
        // It fails where there are none.
        let defined = commands.ask("qconf", &["-spl"])?;
        if !defined.status.success() && !defined.complains_of(&["no parallel environment"]) {
            return Err(defined.error());
        }
        for name in
            defined.out.lines().filter(|name| offered.split([' ', ',', '=', ']']).any(|it| it == *name))
        {
            let rule = setting(&commands.output("qconf", &["-sp", name])?, "allocation_rule")?;
            site.environments.push((name.into(), rule));
        }
        // Other names tend to be for one application.
        site.environments.sort_by_key(|(name, _)| !["smp", "mpi", "orte"].contains(&name.as_str()));
        Ok(site)
    }

    fn with_resources(text: &str) -> Self {
        let mut site = Self::default();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            if let [name, _, _, relation, "YES" | "FORCED", consumable, ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            {
                let counted = match consumable {
                    "NO" => Counted::Not,
                    "YES" => Counted::ForEachSlot,
                    _ => Counted::Once,
                };
                site.resources.insert(name.into(), counted);
                if relation == "EXCL" {
                    site.exclusive.get_or_insert(name.into());
                }
            }
        }
        site
    }

    pub fn gpu_resource(&self) -> Option<&'static str> {
        GPUS.into_iter().find(|name| self.resources.contains_key(*name))
    }

    pub fn has_exclusive(&self) -> bool {
        self.exclusive.is_some()
    }

    pub fn spans_hosts(&self) -> bool {
        self.chosen.is_some() || self.environments.iter().any(|(_, rule)| rule != "$pe_slots")
    }

    fn environment(&self, needs: &Needs) -> Option<&str> {
        let exact = needs.cpus.to_string();
        let rules: &[&str] =
            if needs.nodes == 1 { &["$pe_slots", &exact] } else { &[&exact, "$fill_up", "$round_robin"] };
        let found = rules.iter().find_map(|wanted| self.environments.iter().find(|(_, rule)| rule == wanted));
        self.chosen.as_deref().or(found.map(|(name, _)| name.as_str()))
    }

    pub fn request(&self, needs: &Needs) -> Result<Vec<String>, Error> {
        let mut arguments = words!["-hard"].to_vec();
        let slots = u64::from(needs.nodes) * u64::from(needs.cpus);
        if slots > 1 {
            let name = self.environment(needs).ok_or_else(|| {
                let on = if needs.nodes == 1 { "one host" } else { "several hosts" };
                Error(format!("no parallel environment gives {slots} slots on {on}; give the bridge --submit-arg=-pe --submit-arg=NAME"))
            })?;
            arguments.extend(words!["-pe", name, slots.to_string()]);
        }
        let shares =
            |name: &str| if self.resources.get(name) == Some(&Counted::ForEachSlot) { needs.cpus } else { 1 };
        let mut hard = Vec::from_iter(needs.time.map(|time| format!("h_rt={}", values::seconds(time))));
        if needs.gpus > 0 {
            // Where there is no such resource, Grid Engine will say so.
            let name = self.gpu_resource().unwrap_or(GPUS[0]);
            hard.push(format!(
                "{name}={}",
                (f64::from(needs.gpus) / f64::from(shares(name)) * 1e6).floor() / 1e6
            ));
        }
        hard.extend(self.exclusive.iter().filter(|_| needs.exclusive).map(|name| format!("{name}=true")));
        let mut soft = None;
        if let Some(memory) = needs.memory.map(values::mebibytes) {
            let is_counted = |name: &&str| self.resources.get(*name).is_some_and(|it| *it != Counted::Not);
            let counted = MEMORY.into_iter().filter(is_counted);
            let amounts: Vec<_> =
                counted.map(|name| format!("{name}={}M", memory.div_ceil(shares(name).into()))).collect();
            // It is only a reading then, and `-w e` refuses every job that insists on a reading.
            soft = (amounts.is_empty() && self.resources.contains_key("mem_free"))
                .then(|| format!("mem_free={memory}M"));
            hard.extend(amounts);
        }
        arguments.extend(hard.into_iter().flat_map(|request| words!["-l", request]));
        arguments.extend(soft.into_iter().flat_map(|request| words!["-soft", "-l", request]));
        Ok(arguments)
    }
}

#[cfg(test)]
mod tests {
    use dandori_model::Size;
    use proptest::prelude::*;

    use super::*;
    use crate::values::tests::{damaged, seeded};

    const COMPLEXES: &str = "#name shortcut type relop requestable consumable default urgency
exclusive excl BOOL EXCL YES YES 0 1000
gpu gpu INT <= YES YES 0 0
h_vmem h_vmem MEMORY <= YES YES 2G 0
h_rss h_rss MEMORY <= YES JOB 0 0
mem_free mf MEMORY <= YES NO 0 0
";

    fn site(complexes: &str) -> Site {
        let environments = [("spread", "$fill_up"), ("four", "4"), ("smp", "$pe_slots")];
        Site {
            environments: environments.map(|(a, b)| (a.into(), b.into())).into(),
            ..Site::with_resources(complexes)
        }
    }

    #[test]
    fn a_request_follows_how_the_site_counts() {
        let request = |complexes, needs| site(complexes).request(&needs).unwrap().join(" ");
        let needs =
            Needs { cpus: 4, memory: Some(Size::mib(4001)), gpus: 1, exclusive: true, ..Needs::default() };
        let expected = "-hard -pe smp 4 -l gpu=0.25 -l exclusive=true -l h_rss=4001M -l h_vmem=1001M";
        assert_eq!(request(COMPLEXES, needs), expected);
        let needs = Needs { nodes: 2, gpus: 0, ..needs };
        assert_eq!(
            request("mem_free mf MEMORY <= YES NO 0 0", needs),
            "-hard -pe four 8 -soft -l mem_free=4001M"
        );
        assert_eq!(request("", Needs { cpus: 3, ..needs }), "-hard -pe spread 6");
        assert!(Site::default().request(&needs).unwrap_err().0.contains("no parallel environment"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_slots_together_have_the_memory(cpus in 1..500_u32, memory in 1..1_u64 << 20, other in damaged(COMPLEXES)) {
            let needs = Needs { cpus, memory: Some(Size::mib(memory)), ..Needs::default() };
            let request = site(COMPLEXES).request(&needs).unwrap();
            let each = request.iter().find_map(|word| values::size(word.strip_prefix("h_vmem=")?)).unwrap();
            prop_assert!((memory..memory + u64::from(cpus)).contains(&((each.0 >> 20) * u64::from(cpus))));
            prop_assert!(site(&other).request(&needs).is_ok());
        }
    }
}
