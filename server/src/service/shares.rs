//! Each user's share of the threads that list, so that one user's dumps slow only that user.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const LISTINGS_PER_USER: usize = 16;

#[derive(Default)]
pub struct Shares(Mutex<HashMap<String, Arc<Semaphore>>>);

impl Shares {
    pub async fn listing(&self, user: &str) -> OwnedSemaphorePermit {
        let share = {
            let mut shares = self.0.lock().expect("no holder panics");
            Arc::clone(
                shares.entry(user.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(LISTINGS_PER_USER))),
            )
        };
        share.acquire_owned().await.expect("it is never closed")
    }
}
