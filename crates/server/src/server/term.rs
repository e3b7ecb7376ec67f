//! One spell of serving. All that it holds in memory goes with it, so a server that leads again knows only what
//! the database says.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use dandori_store::{Blobs, Lease, Store, Streams};
use tokio::runtime::{self, Runtime};

use super::{Site, door};
use crate::driver::{Driver, now};
use crate::engine::Rules;
use crate::learning::{self, Learning};
use crate::shared::Shared;
use crate::signals::Signals;
use crate::{api, broker, chores, notices, replicas, revising, samples, steward, usage};

pub struct Term {
    runtime: Runtime,
    driver: Driver,
    engine_thread: JoinHandle<Store>,
}

impl Term {
    pub fn start(site: &Site, store: Store, lease: Option<Lease>) -> Result<Self> {
        let Site { config, bucket, .. } = site;
        let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        // Waits for a bucket must not starve reads.
        let waiting = if bucket.is_some() { 64 } else { 16 };
        let mut builder = runtime::Builder::new_multi_thread();
        builder.worker_threads(threads).max_blocking_threads(waiting).thread_name("http").enable_all();
        let runtime = builder.build().context("cannot start the server's threads")?;
        let _inside = runtime.enter();
        let entrance = door::Entrance::new(site)?;

        let (signals, streams) = (Arc::new(Signals::default()), Streams::new(&config.files, bucket.clone()));
        let (learning, rules) = (
            Arc::new(Learning::default()),
            Rules {
                share_half_life: config.settings.share_half_life,
                debt_limit: config.settings.debt_limit,
            },
        );
        let dispatch = Arc::default();
        let (driver, engine_thread) = Driver::start(
            store,
            streams.clone(),
            rules,
            Arc::clone(&signals),
            Arc::clone(&learning),
            config.notify.clone(),
            Arc::clone(&dispatch),
        )?;
        let shared = Arc::new(Shared {
            driver: driver.clone(),
            signals,
            learning,
            streams,
            cluster: site.cluster.clone(),
            settings: config.settings,
            address: site.address,
            urls: config.urls.clone(),
            certificate: site.certificate.clone(),
            started: now(),
            trash: Default::default(),
            inputs: Default::default(),
            blobs: Blobs::new(&config.files, bucket.clone()),
            transfers: Default::default(),
            swarms: api::net::Swarms::new(&site.cluster)?,
            packages: crate::packages::Packages::new(&config.packages, &config.folder),
            replicas: Default::default(),
            input_buckets: Arc::clone(&site.input_buckets),
            relay: Default::default(),
            agents: Default::default(),
            access: Default::default(),
            logins: Default::default(),

            samples: Default::default(),
            apps: config.apps.clone(),
            rates: config.rates.clone(),
            refitting: Default::default(),
            mail: config.mail.clone(),
            notify: config.notify.clone(),
            dispatch,
            files: config.files.clone(),
            database: config.database.clone(),
            lease: lease.clone(),
            idle_readers: Default::default(),
        });
        runtime.spawn(chores::count_silence(Arc::clone(&shared)));
        runtime.spawn(chores::purge(Arc::clone(&shared)));
        runtime.spawn(api::files::sweep(Arc::clone(&shared)));
        runtime.spawn(crate::licenses::probe(Arc::clone(&shared)));
        runtime.spawn(learning::learn(Arc::clone(&shared)));
        runtime.spawn(learning::refit(Arc::clone(&shared)));
        runtime.spawn(revising::revise(Arc::clone(&shared)));
        runtime.spawn(broker::trade(Arc::clone(&shared)));
        runtime.spawn(replicas::keep(Arc::clone(&shared)));
        runtime.spawn(steward::tend(Arc::clone(&shared)));
        runtime.spawn(usage::keep(Arc::clone(&shared)));
        runtime.spawn(samples::keep(Arc::clone(&shared)));
        runtime.spawn(notices::deliver(Arc::clone(&shared)));
        let router = (config.with_pages)(api::router(shared), site.certificate.is_some());
        runtime.spawn(entrance.serve(door::open(router, lease), std::future::pending()));
        Ok(Self { runtime, driver, engine_thread })
    }

    pub fn wait_for<T>(&self, event: impl Future<Output = T>) -> T {
        self.runtime.block_on(event)
    }

    pub fn stop(self) {
        self.driver.stop();
        let store = self.engine_thread.join();
        self.runtime.shutdown_timeout(Duration::from_secs(5));
        // The writer closes after all readers, so that it can fold the log into the database.
        drop(store);
    }
}
