//! Placeholder.

/// Of each user, unless the settings say otherwise.
pub const DEFAULT_QUOTA: crate::Size = crate::Size::mib(20 * 1024);
