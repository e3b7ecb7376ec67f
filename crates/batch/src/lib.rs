//! Other batch systems, through their own commands.
