//! End-to-end tests, through the real binary.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

mod support;

mod accounts;
mod api;
mod apps;
mod arrays;
mod backup;
mod bad_input;
mod bucket;
mod cluster;
mod containment;
mod control;
mod daemons;
mod department;
mod estimates;
mod failures;
mod forecasts;
mod health;
mod history;
mod job_pages;
mod listings;
mod logins;
mod monitoring;
mod mpi;
mod outages;
mod packing;
mod planning;
mod policy;
mod policy_pages;
mod postgres;
mod run;
mod samples;
mod scheduling;
mod staging;
mod steps;
mod storage;
mod submit;
mod terminal;
mod tls;
mod traces;
mod usage;
mod users;
mod web;
mod workspace;
