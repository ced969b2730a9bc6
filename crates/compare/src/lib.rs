//! Two sets of profiles: what changed, and how surely.
