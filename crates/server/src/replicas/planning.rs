//! From the access log to the replicas of each node. The program chooses sites, and a node of each is chosen here.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use dandori_model::data::{self, DataSet, ReplicaPlan, SiteRoom, Step};
use dandori_model::files::{Hash, PIECE};
use dandori_model::{Moment, NodeId, Size, Span, counted};
use dandori_optimize::replicas::{File, MOST_SITES, Policy, Rates, Read, Situation, plan};
use dandori_store::data::DataRead;

use crate::engine::{Host, Sites};

/// The server's own store, among the sites of the program.
const SERVER: usize = 0;
/// A source that is not this many times as quick as the server counts as no quicker, since rates are noisy.
const CLEARLY_QUICKER: f64 = 2.0;

pub struct Facts {
    pub sets: Vec<DataSet>,
    pub reads: Vec<DataRead>,
    /// The server's copies that have lost pieces, with their owners.
    pub damaged: BTreeSet<(String, Hash)>,
    /// Of each user.
    pub accounts: BTreeMap<String, String>,
    pub hosts: Vec<Host>,
    pub sites: Sites,
    pub now: Moment,
}

pub struct Planned {
    /// Of the nodes whose replicas change.
    pub wanted: BTreeMap<NodeId, BTreeSet<Hash>>,
    pub damaged: Vec<Hash>,
    view: ReplicaPlan,
    /// Each about the data set that it names.
    notes: Vec<(String, String)>,
}

impl Planned {
    /// To one who may read these data sets.
    pub fn shown(&self, names: &BTreeSet<String>) -> ReplicaPlan {
        let mut view = self.view.clone();
        view.replicas.retain(|replica| names.contains(&replica.data));
        view.notes
            .extend(self.notes.iter().filter(|(name, _)| names.contains(name)).map(|(_, note)| note.clone()));
        view
    }
}

/// The data sets that have the same contents, and so share their replicas.
struct Version<'a> {
    hash: Hash,
    size: Size,
    sets: Vec<&'a DataSet>,
}

/// A site, with its nodes that are present.
struct Place<'a> {
    name: &'a str,
    hosts: Vec<&'a Host>,
}

impl Facts {
    fn versions(&self) -> Vec<Version<'_>> {
        let mut all = BTreeMap::new();
        for set in &self.sets {
            let blank = || Version { hash: set.version, size: set.size, sets: Vec::new() };
            all.entry(set.version).or_insert_with(blank).sets.push(set);
        }
        all.into_values().collect()
    }

    /// The server first, and then as many as the program takes of those that keep or read most.
    fn places(&self) -> Vec<Place<'_>> {
        let mut reads = HashMap::<NodeId, usize>::new();
        self.reads.iter().for_each(|read| *reads.entry(read.node).or_default() += 1);
        let mut all = BTreeMap::<&str, Vec<_>>::new();
        self.hosts
            .iter()
            .filter(|host| host.is_present)
            .for_each(|host| all.entry(&host.site).or_default().push(host));
        let mut places = Vec::from_iter(all.into_iter().map(|(name, hosts)| Place { name, hosts }));
        places.sort_by_cached_key(|place| {
            let keeps = place.hosts.iter().any(|host| !host.wanted.is_empty());
            std::cmp::Reverse((
                keeps,
                place.hosts.iter().filter_map(|host| reads.get(&host.id)).sum::<usize>(),
            ))
        });
        [Place { name: "", hosts: Vec::new() }].into_iter().chain(places).take(MOST_SITES).collect()
    }

    fn is_damaged(&self, version: &Version) -> bool {
        version.sets.iter().any(|set| self.damaged.contains(&(set.owner.clone(), version.hash)))
    }

    pub fn plan(&self) -> Planned {
        let (versions, places) = (self.versions(), self.places());
        let site_of: HashMap<&str, usize> =
            (0..).zip(&places).map(|(site, place)| (place.name, site)).collect();
        let site_of: HashMap<_, _> =
            self.hosts.iter().filter_map(|it| Some((it.id, *site_of.get(&*it.site)?))).collect();
        let names =
            (0..).zip(&versions).flat_map(|(file, it)| it.sets.iter().map(move |set| (&*set.name, file)));
        let file_of: HashMap<&str, usize> = names.collect();
        let as_read = |read: &DataRead| {
            let (site, file) = (*site_of.get(&read.node)?, *file_of.get(&*read.name)?);
            // Less than a piece always comes straight from the server.
            (versions[file].size > PIECE).then_some(Read {
                time: -(self.now - read.at).as_seconds(),
                site,
                file,
                reader: read.job.0,
            })
        };
        let reads = Vec::from_iter(self.reads.iter().filter_map(as_read));
        let readers =
            self.reads.iter().filter_map(|read| Some((*file_of.get(&*read.name)?, read.node))).collect();

        let sites_with = |version: Hash, part: fn(&Host) -> &BTreeSet<Hash>| -> Vec<usize> {
            (0..places.len())
                .filter(|&site| places[site].hosts.iter().any(|it| part(it).contains(&version)))
                .collect()
        };
        let file = |version: &Version| File {
            bytes: version.size.0,
            least_copies: 1 + version.sets.iter().map(|set| set.copies as usize).max().unwrap_or(0),
            permanent: vec![SERVER],
            replicas: sites_with(version.hash, |host| &host.wanted),
        };
        let rates = Rates::new(places.len(), |from, to| {
            let (from_server, between) = (
                self.sites.from_server(places[to].name),
                self.sites.between(places[from].name, places[to].name),
            );
            if from != SERVER && between >= CLEARLY_QUICKER * from_server { between } else { from_server }
        });
        let capacities =
            places.iter().map(|place| place.hosts.iter().map(|host| host.room.0).sum()).collect();
        let situation =
            Situation { files: versions.iter().map(file).collect(), capacities, budget: None, rates };
        let (policy, mut view) = (Policy::default(), ReplicaPlan::default());
        let chosen =
            plan(&situation, &reads, 0.0, &policy).map(|plan| plan.replicas).unwrap_or_else(|invalid| {
                view.notes.push(format!("Nothing changes, since {invalid}."));
                situation.files.iter().map(|file| file.replicas.clone()).collect()
            });

        let (wanted, notes) = self.choose_nodes(&versions, &places, &chosen, &readers);
        let no_replicas = BTreeSet::new();
        let keeps = |host: &Host| wanted.get(&host.id).unwrap_or(&no_replicas);
        let planned = versions.iter().map(|version| {
            (0..places.len())
                .filter(|&it| places[it].hosts.iter().any(|host| keeps(host).contains(&version.hash)))
                .collect()
        });
        let seconds = |holders: Vec<Vec<usize>>| {
            let each = reads.iter().map(|read| {
                let sources = holders.get(read.file).into_iter().flatten().copied().chain([SERVER]);
                let weight = (read.time / policy.half_life_seconds).exp2();
                weight * situation.rates.seconds(situation.files[read.file].bytes, sources, read.site)
            });
            Span::seconds(1).times(each.sum())
        };
        view.seconds_without = seconds(Vec::new());
        view.seconds_now =
            seconds(versions.iter().map(|it| sites_with(it.hash, |host| &host.held)).collect());
        view.seconds_planned = seconds(planned.collect());
        let saved = (view.seconds_without - view.seconds_planned).as_seconds();
        view.gain = if saved > 0.0 { saved / view.seconds_without.as_seconds() } else { 0.0 };
        self.describe(&mut view, &versions, &places, &wanted);

        let changes = |host: &&Host| host.is_present && *keeps(host) != host.wanted;
        Planned {
            wanted: self.hosts.iter().filter(changes).map(|host| (host.id, keeps(host).clone())).collect(),
            damaged: versions.iter().filter(|version| self.is_damaged(version)).map(|it| it.hash).collect(),
            view,
            notes,
        }
    }

    /// A node is given only what it could have been sent for a job: one of the owner's, or one that has run there.
    fn may_keep(&self, host: &Host, version: &Version, has_read: bool) -> bool {
        let serves = |owner: &String| {
            host.users.iter().all(|users| users.contains(owner))
                && host.account.as_ref().is_none_or(|account| self.accounts.get(owner) == Some(account))
        };
        has_read || version.sets.iter().any(|set| set.readers.everyone || serves(&set.owner))
    }

    /// Also returns what could not be done, by the name of the data set.
    fn choose_nodes(
        &self,
        versions: &[Version],
        places: &[Place],
        chosen: &[Vec<usize>],
        readers: &BTreeSet<(usize, NodeId)>,
    ) -> (Keepers, Vec<(String, String)>) {
        let (mut wanted, mut taken) = (Keepers::new(), HashMap::<NodeId, Size>::new());
        let mut pairs = Vec::from_iter(
            (0..).zip(chosen).flat_map(|(file, sites)| sites.iter().map(move |&site| (file, site))),
        );
        let stays = |&(file, site): &(usize, usize)| {
            places[site].hosts.iter().any(|it| it.wanted.contains(&versions[file].hash))
        };
        pairs.sort_by_cached_key(|pair| std::cmp::Reverse((stays(pair), versions[pair.0].size)));
        let (mut copies, mut notes) = (vec![0; versions.len()], Vec::new());
        for (file, site) in pairs {
            let (version @ &Version { hash, size, .. }, place) = (&versions[file], &places[site]);
            let free = |host: &Host| host.room - taken.get(&host.id).copied().unwrap_or_default();
            let fits = |host: &&&Host| {
                free(host) >= size && self.may_keep(host, version, readers.contains(&(file, host.id)))
            };
            let best = place.hosts.iter().filter(fits).max_by_key(|host| {
                (
                    host.serves_peers,
                    host.held.contains(&hash),
                    host.wanted.contains(&hash),
                    !host.may_leave,
                    free(host),
                )
            });
            match best {
                Some(host) => {
                    wanted.entry(host.id).or_default().insert(hash);
                    taken.entry(host.id).and_modify(|taken| *taken = *taken + size).or_insert(size);
                    copies[file] += 1;
                }
                None => notes.extend(version.sets.iter().map(|DataSet { name, .. }| {
                    let note = format!(
                        "No node at {} that may keep {name} has {size} free; raise --replica-size on one.",
                        place.name
                    );
                    (name.clone(), note)
                })),
            }
        }
        for (version, copies) in versions.iter().zip(copies) {
            // These may be the last copies.
            for host in
                self.hosts.iter().filter(|host| host.held.contains(&version.hash) && self.is_damaged(version))
            {
                wanted.entry(host.id).or_default().insert(version.hash);
            }
            for DataSet { name, copies: asked, .. } in version.sets.iter().filter(|set| set.copies > copies) {
                let has = counted(copies, "site");
                notes.push((
                    name.clone(),
                    format!("{name} is to be kept at {asked} sites, and there is room for it at {has}."),
                ));
            }
        }
        (wanted, notes)
    }

    fn describe(&self, view: &mut ReplicaPlan, versions: &[Version], places: &[Place], wanted: &Keepers) {
        for Place { name, hosts } in &places[1..] {
            let mut planned = Size::ZERO;
            for host in hosts {
                let keeps = |hash| wanted.get(&host.id).is_some_and(|all| all.contains(hash));
                for hash in wanted.get(&host.id).unwrap_or(&host.held).union(&host.held) {
                    let Ok(file) = versions.binary_search_by_key(hash, |version| version.hash) else {
                        continue;
                    };
                    let Version { size, sets, .. } = &versions[file];
                    let step = match (host.held.contains(hash), keeps(hash)) {
                        (true, true) => Step::Keep,
                        (true, false) => Step::Drop,
                        (false, _) => Step::Add,
                    };
                    planned = if step == Step::Drop { planned } else { planned + *size };
                    view.replicas.extend(sets.iter().map(|set| data::Planned {
                        data: set.name.clone(),
                        size: *size,
                        site: host.site.clone(),
                        node: host.name.clone(),
                        step,
                    }));
                }
            }
            view.sites.push(SiteRoom {
                name: (*name).into(),
                nodes: hosts.len() as u32,
                room: hosts.iter().fold(Size::ZERO, |sum, host| sum + host.room),
                planned,
                rate_from_server: self.sites.from_server(name),
                rate_within: self.sites.between(name, name),
            });
        }
        view.replicas.sort_by(|a, b| (&a.data, &a.site).cmp(&(&b.data, &b.site)));
    }
}

/// What each node is to keep.
type Keepers = BTreeMap<NodeId, BTreeSet<Hash>>;
