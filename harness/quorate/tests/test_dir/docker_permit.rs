//! Limits how many tests use Docker at once. Labs that compete for the cores miss their deadlines.

use parking_lot::{Condvar, Mutex};

const ALL_SLOTS: usize = 2;
static FREE_SLOTS: Mutex<usize> = Mutex::new(ALL_SLOTS);
static SLOTS_RELEASED: Condvar = Condvar::new();

/// Releases its slots when it is dropped.
pub struct DockerPermit {
    slots: usize,
}

impl DockerPermit {
    /// Waits until at most one other test uses Docker.
    pub fn shared() -> Self {
        Self::acquire(1)
    }

    /// Waits until no other test uses Docker.
    pub fn exclusive() -> Self {
        Self::acquire(ALL_SLOTS)
    }

    fn acquire(slots: usize) -> Self {
        let mut free_slots = FREE_SLOTS.lock();
        SLOTS_RELEASED.wait_while(&mut free_slots, |free_slots| *free_slots < slots);
        *free_slots -= slots;
        Self { slots }
    }
}

impl Drop for DockerPermit {
    fn drop(&mut self) {
        *FREE_SLOTS.lock() += self.slots;
        SLOTS_RELEASED.notify_all();
    }
}
