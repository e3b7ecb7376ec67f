//! One file for each group of commands.

pub mod access;
pub mod actions;
pub mod agent;
pub mod apps;
pub mod backtest;
pub mod cluster;
pub mod daemons;
mod files;
pub mod forecast;
pub mod get;
pub mod history;
pub mod jobs;
pub mod logs;
pub mod node;
pub mod notices;
pub mod policy;
pub mod predict;
pub mod replay;
pub mod run;
pub mod show;
pub mod steps;
pub mod storage;
pub mod submit;
pub mod up;
pub mod usage;
pub mod wait;
pub mod workspace;
