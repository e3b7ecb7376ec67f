//! Starting a bridge: joining, and taking over what an earlier one left.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use dandori_agent::book::{Book, Profile};
use dandori_agent::identity::{self, Identity, Offer};
use dandori_agent::inbox::{self, Event};
use dandori_agent::link::Link;
use dandori_agent::protocol::Site;
use dandori_agent::sense::{Sensor, Terms};
use dandori_agent::spool::{Spool, make_private_folder};
use dandori_agent::upload::Uploads;
use dandori_agent::{now, own_account_name};
use dandori_model::bridge::{Cluster, System};
use dandori_model::wire::Begun;
use dandori_model::{Devices, JoinToken, Resources, Size, counted};

use super::{Bridge, Message, Passing};
use crate::outlet::{Reporter, Resumed, Settings, Setup};
use crate::records::{Recorder, Records};
use crate::remote::{self, Remote};
use crate::staging::Stager;

const THREAD: &str = "cannot start a thread";

pub struct Config {
    /// It exists, and no other agent uses it.
    pub folder: PathBuf,
    pub name: Option<String>,
    pub cpus: Option<u32>,
    pub memory: Option<Size>,
    pub join: Option<JoinToken>,
    pub terms: Terms,
    pub settings: Settings,
    /// Set for a bridge to another dandori.
    pub remote: Option<Remote>,
}

impl Bridge {
    /// Joins if it has to, and takes over what an earlier bridge left.
    pub fn start(config: Config) -> Result<Self> {
        let Config { folder, name, cpus, memory, join, terms, settings, remote } = config;
        let (folder, system) = (std::path::absolute(folder)?, settings.system);
        let only_account = served_account(&terms, system)?;
        let offer = Offer { cpus, memory }.or_as_before(&folder)?;
        let met = remote.as_ref().map(Remote::meet).transpose()?.flatten();
        let check_other = |own: &str| met.as_ref().map_or(Ok(()), |met| met.check_is_not(own));
        join.as_ref().map_or(Ok(()), |join| check_other(&join.cluster))?;
        if remote.is_none() && join.is_some() && !Identity::is_in(&folder) {
            crate::batch::check(&settings)?;
        }
        let identity = Identity::establish(&folder, name, &format!("-{system}"), join)?;
        check_other(&identity.cluster)?;

        // Run ids mean something only within one cluster, and several bridges may be given the same folder.
        let of_node = |top: &Path| {
            Spool::of_cluster(top, &identity.cluster).folder().join(format!("{}.node", identity.name))
        };
        let own = of_node(&folder.join("bridge"));
        let shared = settings.folder.as_deref().map_or_else(|| own.clone(), of_node);
        let outlet_folder = shared.join("outlet");
        for folder in [&own, &outlet_folder] {
            make_private_folder(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        }
        let destination = match &met {
            _ if remote.is_none() => Some(format!("{system}, by way of {}", shared.display())),
            met => met.as_ref().map(ToString::to_string),
        };
        let records = open_records(&own.join("records"), system, destination)?;
        let resumed: Vec<_> = records.runs().cloned().collect();

        let (client, (events, post), (messages, mail)) = (identity.client()?, inbox::open()?, inbox::open()?);
        let site =
            Site { node: identity.name.clone(), url: identity.url, pin: identity.pin, proxy: client.proxy() };
        log::info!("bridge {} offers {} to {}", site.node, system.title(), site.url);
        if !resumed.is_empty() {
            log::info!("it looks for {} that it had passed on", counted(resumed.len() as u64, "run"));
        }
        let (terms, readings) = (Terms { gpu_devices: Some(Devices::default()), ..terms }, post.clone());
        let changed = move |reading| _ = readings.send(Event::Sensed(Box::new(reading)));
        let (sensor, reading) = Sensor::start(&terms, &site.url, vec![own.clone(), shared.clone()], changed)
            .context("cannot watch the node")?;
        let runs =
            resumed.iter().map(|it| (it.run.assignment.run, Passing::resumed(it.run.clone()))).collect();
        let kept = resumed.iter().map(|it| it.run.assignment.run).collect();
        let stager =
            remote.is_none().then(|| Stager::start(shared.join("staged"), site.clone(), mail.clone(), &kept));
        let (session, life) = (identity::next_session(&folder), records.header.life.clone());
        let book = book(Profile { session, life, capacity: Resources::default() }, &resumed);

        let setup =
            Setup { settings, folder: outlet_folder, mark: records.header.mark.clone(), site, resumed };
        let news = mail.clone();
        let reporter = Reporter::new(move |it| _ = news.send(Message::News(it)));
        let outlet = match remote {
            Some(remote) => remote::open(remote, records.header.destination.clone(), setup, reporter)?,
            None => crate::batch::open(setup, reporter)?,
        };
        let cluster_file = own.join("cluster.json");
        let mut bridge = Self {
            name: identity.name,
            link: Link::open(&client, &post).context(THREAD)?,
            uploads: Uploads::start(&client, &post).context(THREAD)?,
            recorder: Recorder::start(records, outlet, mail).context(THREAD)?,
            stager: stager.transpose().context(THREAD)?,
            _sensor: sensor,
            cluster: identity::load::<Cluster>(&cluster_file).ok().flatten().filter(|it| it.system == system),
            outlet_problem: None,
            records_problem: None,
            leave_at: None,
            system,
            book,
            client,
            events,
            messages,
            post,
            runs,
            offer,
            only_account,
            reading,
            cluster_file,
        };
        bridge.describe();
        Ok(bridge)
    }
}

/// All its jobs are one account's in the other system, so its owner must say whose else those may be.
fn served_account(terms: &Terms, system: System) -> Result<Option<String>> {
    let own = own_account_name();
    let there = if system == System::Dandori { "its login" } else { &own };
    match &terms.users {
        _ if !terms.share => {
            log::info!(
                "it takes only the jobs of users whose Unix account on the server is {own}; if yours there has another \
                 name, start it with `--share --users YOUR_USER`"
            );
            Ok(Some(own))
        }
        _ if rustix::process::geteuid().is_root() => bail!(
            "a bridge of root's cannot take --share, since others' jobs might run as root; start it as an ordinary \
             account, or drop the flag with `--forget share`"
        ),
        Some(users) => {
            let users = Vec::from_iter(users.iter().map(String::as_str)).join(", ");
            log::warn!(
                "the jobs of {users} run in {system} as {there}, and can read and change all that it can"
            );
            Ok(None)
        }
        None => bail!("with --share, jobs run in {system} as {there}; name whose may with `--users A,B`"),
    }
}

/// `destination` is `None` while another dandori cannot be asked who it is.
fn open_records(path: &Path, system: System, destination: Option<String>) -> Result<Records> {
    let mut records = Records::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (before, count) = (records.header.destination.clone(), records.runs().count() as u64);
    let destination = destination.or_else(|| before.starts_with(system.as_str()).then(|| before.clone()));
    let destination = destination.context("cannot reach the other server; check it with `dandori status`")?;
    ensure!(
        count == 0 || destination == before,
        "this bridge has {} in {before}, and would not find them in {destination}; start it as before until they have \
         ended, or give them up by deleting {}",
        counted(count, "run"),
        path.display()
    );
    records.header.destination = destination;
    records.write(true).map_err(|error| anyhow::anyhow!(records.complaint(&error)))?;
    Ok(records)
}

fn book(profile: Profile, resumed: &[Resumed]) -> Book {
    let begun = |Resumed { run, started }: &Resumed| {
        started.map(|at| Begun { run: run.assignment.run, job: run.assignment.job, at })
    };
    let mut book = Book::new(now(), profile, resumed.iter().filter_map(begun));
    for Resumed { run, .. } in resumed.iter().filter(|it| it.started.is_none()) {
        book.enter_waiting(now(), run.assignment.run, run.assignment.job);
    }
    book
}
