//! Whether a broker's answer means that a message outlives the broker's machine.

/// The lines of `name=value` that a broker gives as its config.
pub struct BrokerConfig(pub String);

impl BrokerConfig {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).map(str::trim)
    }

    fn is_on(&self, name: &str) -> bool {
        self.get(name) == Some("true")
    }

    /// `None` where it waits for its disk or for a replica; else the settings that would make it.
    pub fn missing_durability(&self) -> Option<String> {
        // DLedger waits for a majority of its group, and never for a disk.
        if self.is_on("enableDLegerCommitLog") {
            let peers = self.get("dLegerPeers").unwrap_or_default().split_terminator(';').count();
            return (peers < 2).then(|| "more members in dLegerPeers".into());
        }
        let may_wait_for_fewer = match self.is_on("enableControllerMode") {
            true => self.is_on("allAckInSyncStateSet"),
            false => self.is_on("enableSlaveActingMaster") && self.is_on("enableAutoInSyncReplicas"),
        };
        // Both count the master. Version 4 has neither, and always waits for one replica.
        let least = if may_wait_for_fewer { "minInSyncReplicas" } else { "inSyncReplicas" };
        let is_replicated = self.get("brokerRole") == Some("SYNC_MASTER")
            && !self.is_on("duplicationEnable")
            && self.get(least).is_none_or(|count| count.parse().is_ok_and(|count: i32| count > 1));
        (!is_replicated && self.get("flushDiskType") != Some("SYNC_FLUSH"))
            .then(|| format!("flushDiskType=SYNC_FLUSH, or a replica and brokerRole=SYNC_MASTER with {least}=2"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_synchronous_master_counts_only_where_it_always_waits_for_a_replica() {
        for (settings, is_durable) in [
            ("", true),
            ("inSyncReplicas=1", false),
            ("inSyncReplicas=1 flushDiskType=SYNC_FLUSH", true),
            ("inSyncReplicas=2 minInSyncReplicas=1", true),
            ("inSyncReplicas=2 duplicationEnable=true", false),
            ("inSyncReplicas=2 minInSyncReplicas=1 enableSlaveActingMaster=true enableAutoInSyncReplicas=true", false),
            ("inSyncReplicas=2 minInSyncReplicas=1 enableControllerMode=true allAckInSyncStateSet=true", false),
            ("inSyncReplicas=1 minInSyncReplicas=2 enableControllerMode=true allAckInSyncStateSet=true", true),
            ("inSyncReplicas=1 enableDLegerCommitLog=true dLegerPeers=n0-a:1;n1-b:1;n2-c:1", true),
            ("flushDiskType=SYNC_FLUSH enableDLegerCommitLog=true dLegerPeers=n0-a:1", false),
        ] {
            let config = BrokerConfig(format!("brokerRole=SYNC_MASTER {settings}").replace(' ', "\n"));
            assert_eq!(config.missing_durability().is_none(), is_durable, "{settings}");
        }
    }
}
