//! How often each fault strikes. A seed turns some kinds off and others up, so that the common ones do not hide the
//! rare. That is the swarm testing of Groce and others.

use fastrand::Rng;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crash {
    BeforeCommit,
    AfterCommit,
}

/// Chances. The default is calm.
#[derive(Debug, Clone, Copy, Default)]
pub struct Weather {
    // For each message.
    pub loss: f32,
    pub repeat: f32,
    pub delay: f32,
    // For each commit.
    pub server_crash: f32,
    // For each step, and where it applies for each machine.
    pub server_pause: f32,
    pub partition: f32,
    pub agent_crash: f32,
    pub keeper_crash: f32,
    pub reboot: f32,
    pub clock_jump: f32,
    pub trouble: f32,
    pub growth: f32,
    pub meddling: f32,
}

impl Weather {
    pub fn draw(rng: &mut Rng) -> Self {
        let mut about = |usual: f32| usual * [0.0, 0.0, 1.0, 1.0, 4.0][rng.usize(..5)];
        Self {
            loss: about(0.02),
            repeat: about(0.03),
            delay: about(0.03),
            server_crash: about(0.015),
            server_pause: about(0.002),
            partition: about(0.002),
            agent_crash: about(0.003),
            keeper_crash: about(0.003),
            reboot: about(0.001),
            clock_jump: about(0.004),
            trouble: about(0.002),
            growth: about(0.03),
            meddling: about(0.06),
        }
    }
}
