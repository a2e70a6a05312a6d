//! The throwaway servers, for the chores and for tests that restart one.

pub mod process;
pub mod servers;
