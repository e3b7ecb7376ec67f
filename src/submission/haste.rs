//! `--urgent` and `--flexible`.

use clap::Args;
use dandori_model::Span;
use dandori_model::trade::Haste;

#[derive(Args, Default)]
#[group(skip)]
pub struct HasteFlags {
    /// Trade places with flexible jobs ahead, paying in waiting time up to SPAN [default: your debt limit]
    #[arg(long, value_name = "SPAN", num_args = 0..=1, require_equals = true, conflicts_with = "flexible")]
    urgent: Option<Option<Span>>,
    /// Give way to urgent jobs by up to SPAN, and earn waiting time for your own [default: 3d]
    #[arg(long, value_name = "SPAN", num_args = 0..=1, require_equals = true)]
    flexible: Option<Option<Span>>,
}

impl HasteFlags {
    pub fn given(&self) -> Option<Haste> {
        let urgent = self.urgent.map(|max_price| Haste::Urgent { max_price });
        urgent.or(self.flexible.map(|slack| Haste::Flexible { slack }))
    }
}
