//! `ottla dump-log`.
