//! One module for each part of the interface.

mod account;
mod admin;
mod advice;
mod apps;
mod data;
mod files;
mod images;
mod job_files;
mod jobs;
mod login;
mod network;
mod nodes;
mod notices;
mod overview;
mod planning;
mod policy;
mod power;
mod samples;
mod usage;

use crate::Routes;

pub fn routes() -> Routes {
    Routes::new()
        .merge(account::routes())
        .merge(admin::routes())
        .merge(advice::routes())
        .merge(apps::routes())
        .merge(data::routes())
        .merge(files::routes())
        .merge(images::routes())
        .merge(network::routes())
        .merge(job_files::routes())
        .merge(jobs::routes())
        .merge(login::routes())
        .merge(nodes::routes())
        .merge(notices::routes())
        .merge(overview::routes())
        .merge(planning::routes())
        .merge(policy::routes())
        .merge(power::routes())
        .merge(usage::routes())
}
