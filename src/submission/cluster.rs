//! The job that a virtual cluster is.

use anyhow::{Context, Result};
use clap::Args;
use dandori_model::cluster::Membership;
use dandori_model::{Program, Request, Span, Submission};

use super::{environment, packages, placement, staging};
use crate::BadUsage;

#[derive(Args)]
#[group(skip)]
pub struct ClusterFlags {
    /// How long it lasts, from when it is ready
    #[arg(long, visible_alias = "lifetime", value_name = "SPAN", default_value = "8h")]
    time: Span,
    #[command(flatten)]
    packages: packages::Flags,
    #[command(flatten)]
    placement: placement::Flags,
    #[command(flatten)]
    staging: staging::Flags,
}

impl ClusterFlags {
    pub fn into_submission(self, name: String) -> Result<Submission> {
        let folder =
            std::env::current_dir().context("cannot tell which folder this is; change to one that exists")?;
        let line = format!("exec \"$DANDORI_BINARY\" {} {}", dandori_agent::hold::ARGUMENT, self.time);
        let program = Program::Command(["/bin/sh", "-c", &line].map(Into::into).into());
        let is_plain = !self.staging.is_staged();
        let variables = environment::for_job(std::env::vars_os().filter(|_| is_plain), None, Vec::new());
        let request = self.placement.request();
        let mut submission = Submission {
            name: Some(name),
            request: Request {
                exclusive: true,
                time: Some(self.time),
                nodes: request.nodes.or(Some(1)),
                ..request
            },
            placement: self.placement.placement()?,
            no_requeue: true,
            input_sizes: Default::default(),
            ..super::plain(program, folder, variables)?
        };
        let launch = &mut submission.launch;
        (launch.packages, launch.cluster) = (self.packages.wish()?, Some(Membership::Holds));
        launch.whereabouts.take_if(|_| !is_plain);
        self.staging.apply(&mut submission)?;
        submission.check().map_err(|invalid| BadUsage(invalid.0))?;
        Ok(submission)
    }
}
