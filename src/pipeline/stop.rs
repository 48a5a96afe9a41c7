//! The request to stop a run, and how it or an error interrupts the work in hand.

use std::time::Duration;

use tokio::sync::watch;

use crate::model::{Error, Result};

pub enum Interrupt {
    /// Somebody has asked the run to end.
    Stopped,
    Failed(Error),
}

impl From<Error> for Interrupt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Interruptible<T = ()> = std::result::Result<T, Interrupt>;

#[derive(Clone)]
pub struct Stop(watch::Receiver<bool>);

impl Stop {
    pub fn new(asked: watch::Receiver<bool>) -> Self {
        Self(asked)
    }

    /// For work that no stop ends.
    pub fn never() -> Self {
        Self(watch::channel(false).1)
    }

    /// For code outside the pipeline: it turns true when the stop is asked for.
    pub fn receiver(&self) -> watch::Receiver<bool> {
        self.0.clone()
    }

    pub fn is_asked(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn asked(&self) {
        if self.0.clone().wait_for(|&asked| asked).await.is_err() {
            std::future::pending().await
        }
    }

    /// Resolves `grace` after a stop is asked for.
    pub async fn overdue(&self, grace: Duration) {
        self.asked().await;
        tokio::time::sleep(grace).await;
    }

    /// Runs `work`, which must be safe to cancel, unless a stop is asked for first.
    pub async fn unless<T>(&self, work: impl Future<Output = Result<T>>) -> Interruptible<T> {
        tokio::select! {
            biased;
            () = self.asked() => Err(Interrupt::Stopped),
            outcome = work => Ok(outcome?),
        }
    }

    pub async fn sleep(&self, time: Duration) -> Interruptible {
        if time.is_zero() {
            return Ok(());
        }
        tokio::time::timeout(time, self.asked()).await.map_or(Ok(()), |()| Err(Interrupt::Stopped))
    }
}
