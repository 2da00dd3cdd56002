mod lease_timing;
mod leases;
mod watch_silence;
mod watches;
