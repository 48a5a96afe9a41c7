//! A task beside the stream that adds the tables which appear, and says when their rows are to be read.
//!
//! A transaction that wrote to a table before the publication had it is not in the stream, even if it commits later.
//! So the rows are asked for only once every such transaction has ended, and the stream has passed that moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tracing::{debug, error, info, warn};

use super::roster::{self, Head, Member, Roster};
use super::{Occasion, Plan, Wait, alter, missing};
use crate::client::postgres::{Session, column, sql};
use crate::config::postgres::Autocreate;
use crate::model::{Attachments, Error, Result};
use crate::source::postgres::catalog::{self, CatalogTable, Inventory};
use crate::source::postgres::coverage::{self, Gap, Harm};
use crate::source::postgres::database::Database;
use crate::source::postgres::position::Mark;
use crate::source::{TableReport, TableWatch, UnreadTable};

const INTERVAL: Duration = Duration::from_secs(1);
/// How long a table may wait for a lock or for open transactions before the health says so.
const PATIENCE: Duration = Duration::from_secs(300);
/// A lock that is held for longer than this may be an autovacuum's.
const AUTOVACUUM: Duration = Duration::from_secs(30);
/// The most gaps that the health names.
const MOST_NAMED: usize = 10;

/// A prepared transaction has no process, and may have had another name before it was prepared. A standby does not
/// show the primary's locks, so there all open transactions count.
const WRITERS: &str = "SELECT pg_catalog.pg_is_in_recovery() AS standby,
    pg_catalog.pg_snapshot_xmin(pg_catalog.pg_current_snapshot())::text::int8 AS oldest,
    pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot())::text::int8 AS horizon,
    coalesce(array_agg(virtualtransaction), '{}') AS writers, coalesce(bool_or(pid IS NULL), false) AS prepared
FROM pg_catalog.pg_locks WHERE locktype = 'relation' AND relation = ANY ($1) AND granted
    AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
    AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock')";

const RIGHTS: &str = "SELECT coalesce(pg_catalog.has_schema_privilege($1::oid, 'USAGE'), true) AS usable,
    coalesce(pg_catalog.has_any_column_privilege($2::oid, 'SELECT'), true) AS readable,
    pg_catalog.row_security_active($2::oid) AS policed";

pub fn watch(database: &Arc<Database>, attachments: &Attachments) -> Result<Option<TableWatch<Mark>>> {
    let Some(roster) = Roster::restore(attachments)? else { return Ok(None) };
    let (arrivals, suspected, reported, last, failing) = Default::default();
    let rounds = Rounds { database: database.clone(), roster, arrivals, suspected, reported, last, failing };
    Ok(Some(TableWatch::start(|sender| rounds.run(sender))))
}

/// The tables that have joined the stream under one name, and wait for the transactions that were open then.
struct Arrival {
    members: Vec<(u32, Member)>,
    writers: BTreeSet<String>,
    horizon: i64,
    since: Instant,
}

struct Rounds {
    database: Arc<Database>,
    roster: Roster,
    /// By their carrier.
    arrivals: BTreeMap<u32, Arrival>,
    /// The last round's gaps. One counts only if it is seen twice, since a migration takes several steps.
    suspected: BTreeSet<String>,
    reported: BTreeSet<String>,
    last: Option<Inventory>,
    /// Since when each statement has failed.
    failing: BTreeMap<String, Instant>,
}

/// What one round finds.
#[derive(Default)]
struct Findings {
    gaps: Vec<Gap>,
    unread: Vec<UnreadTable>,
    is_waiting: bool,
}

impl Findings {
    fn lack(&mut self, text: String) {
        self.gaps.push(Gap { tables: Vec::new(), harm: Harm::Missing, text });
    }
}

impl Rounds {
    async fn run(mut self, sender: mpsc::Sender<Result<TableReport<Mark>>>) {
        let interval = INTERVAL.min(self.database.settings.slot.status_interval);
        let (mut idle, mut told, mut failures) = (None, None, 0);
        loop {
            let mut pause = interval;
            match self.round(idle.take(), &mut pause).await {
                Ok((session, report)) => {
                    (idle, failures) = (Some(session), 0);
                    let standing = Some((report.alarm.clone(), report.is_settled));
                    let is_news = !report.attachments.is_empty() || told != standing;
                    told = standing;
                    if is_news && sender.send(Ok(report)).await.is_err() {
                        return;
                    }
                }
                // A table may go while it is looked at, and a server that is really away cuts the stream too.
                Err(fault) if failures < 3 => {
                    debug!("looking for new tables: {fault}");
                    failures += 1;
                }
                Err(fault) => return drop(sender.send(Err(fault.during("looking for new tables"))).await),
            }
            sleep(pause).await;
        }
    }

    async fn round(&mut self, idle: Option<Session>, pause: &mut Duration) -> Result<(Session, TableReport<Mark>)> {
        let database = self.database.clone();
        let session = match idle {
            Some(session) => session,
            None => Session::connect(&database.settings).await?.with_timeout_at_most(Duration::from_secs(60)),
        };
        let began = Instant::now();
        let is_new = |table: &CatalogTable| self.roster.get(table.oid).is_none_or(|member| member.ways.is_empty());
        let mut plan = Plan::make(&database, &session, Occasion::Round(&is_new)).await?;
        let cost = began.elapsed();
        let mut findings = Findings { gaps: std::mem::take(&mut plan.gaps), ..Findings::default() };
        let statements: Vec<_> = plan.statements.iter().cloned().chain(plan.entry_changes()).collect();
        self.failing.retain(|statement, _| statements.contains(statement));
        let inventory = match statements.is_empty() {
            true => plan.inventory,
            false => {
                self.carry_out(&session, &plan, &mut findings).await;
                database.inventory(&session).await?
            }
        };
        if let Some(name) = database.publication().filter(|_| inventory.publication.is_none()) {
            findings.lack(missing(name).to_string());
        }
        // The roster is stored only with the rows that it owes, so a round that fails leaves it as it was.
        let mut roster = self.roster.clone();
        let newcomers = note_members(&database, &inventory, &findings.gaps, &mut roster);
        self.admit(&session, &inventory, newcomers, &mut roster, &mut findings).await?;
        let mark = match findings.unread.is_empty() {
            true => None,
            false => Some(Mark { lsn: database.wal_end.find(&session).await?, view: None }),
        };
        let mut head = Head::now(&database, &inventory, roster.head.restricted.clone());
        head.share(&database);
        if findings.is_waiting {
            head.lists = roster.head.lists.clone();
        }
        roster.set_head(head);
        self.roster = roster;
        if let Some(last) = &self.last {
            coverage::partition_changes(last, &inventory).iter().for_each(|change| warn!("{change}"));
        }
        self.last = Some(inventory);
        let report = self.report(findings, mark);
        if report.is_settled {
            // With very many tables, this keeps to a fiftieth of the time.
            *pause = (*pause).max((cost * 50).min(Duration::from_secs(30)));
        }
        Ok((session, report))
    }

    async fn carry_out(&mut self, session: &Session, plan: &Plan, findings: &mut Findings) {
        let mut is_prepared = true;
        for statement in &plan.statements {
            is_prepared = is_prepared && self.attempt(session, statement, Wait::Briefly, findings).await;
        }
        // Without its replica identity, a table must not be added.
        for statement in plan.entry_changes().filter(|_| is_prepared) {
            let has_waited = self.failing.get(&statement).is_some_and(|since| since.elapsed() > AUTOVACUUM);
            let wait = if has_waited { Wait::ForAutovacuum } else { Wait::Briefly };
            self.attempt(session, &statement, wait, findings).await;
        }
    }

    async fn attempt(&mut self, session: &Session, statement: &str, wait: Wait, findings: &mut Findings) -> bool {
        let Err(fault) = alter(session, statement, wait).await else { return true };
        let since = self.failing.entry(statement.into()).or_insert_with(|| {
            info!("{}. It will be tried again", fault.cause);
            Instant::now()
        });
        if !fault.is_transient() || since.elapsed() > PATIENCE {
            findings.lack(format!("{}. Have a role that may, run {statement}", fault.cause));
        } else {
            findings.is_waiting = true;
        }
        false
    }

    /// Takes the tables that are streamed and not in the roster into it, with or without their rows.
    async fn admit(
        &mut self,
        session: &Session,
        inventory: &Inventory,
        newcomers: Vec<(&CatalogTable, Member)>,
        roster: &mut Roster,
        findings: &mut Findings,
    ) -> Result<()> {
        let database = self.database.clone();
        let (settings, earlier) = (&database.settings.publication, roster.earlier_selection(&database));
        let unknown: Vec<_> =
            newcomers.iter().map(|(leaf, _)| *leaf).filter(|it| roster.get(it.oid).is_none()).collect();
        let from_birth = roster::streamed_from_birth(session, inventory, &unknown).await?;
        let is_newly_listed = |name: &_| earlier.as_ref().is_some_and(|earlier| !catalog::is_captured(earlier, name));
        let is_as_debezium = settings.autocreate == Autocreate::AllTables
            && inventory.publication.as_ref().is_none_or(|publication| publication.all_tables);
        let mut owed = BTreeMap::<u32, Vec<_>>::new();
        for (leaf, member) in newcomers {
            let name = &member.name;
            let is_newly_listed = is_newly_listed(name);
            if database.selection.is_signal_table(name) || (from_birth.contains(&leaf.oid) && !is_newly_listed) {
                roster.put(leaf.oid, member);
            } else if is_as_debezium || (is_newly_listed && !settings.fills_listed) {
                database.warn_once(format!(
                    "{name} has joined the stream, which lacks its earlier rows. Run `rowtide snapshot CONFIG {name}`"
                ));
                roster.put(leaf.oid, member);
            } else {
                owed.entry(member.carrier).or_default().push((leaf.oid, Member { joined_late: true, ..member }));
            }
        }
        self.arrivals.retain(|carrier, arrival| owed.get(carrier) == Some(&arrival.members));
        for (carrier, members) in owed {
            let Some(carrier) = inventory.get(carrier) else { continue };
            if let Some(text) = denial(&database, session, carrier).await? {
                findings.lack(text);
            } else if self.have_writers_ended(session, inventory, carrier, &members, findings).await? {
                let Some(condition) = condition(session, inventory, carrier, &members).await? else {
                    findings.is_waiting = true;
                    continue;
                };
                let (has_key, is_newly_listed) = (!carrier.indexes.is_empty(), is_newly_listed(&carrier.name));
                let condition = Some(condition).filter(|condition| !condition.is_empty());
                let select = |condition| format!("SELECT * FROM {} WHERE {condition}", sql::table(&carrier.name));
                let condition = if has_key { condition } else { condition.map(select) };
                findings.unread.push(UnreadTable { table: carrier.name.clone(), has_key, is_newly_listed, condition });
                members.into_iter().for_each(|(oid, member)| roster.put(oid, member));
            }
        }
        Ok(())
    }

    async fn have_writers_ended(
        &mut self,
        session: &Session,
        inventory: &Inventory,
        carrier: &CatalogTable,
        members: &[(u32, Member)],
        findings: &mut Findings,
    ) -> Result<bool> {
        let oids: Vec<_> = members.iter().map(|(oid, _)| *oid).collect();
        let row = session.query_one(WRITERS, &[&oids]).await?;
        let (writers, horizon) =
            (BTreeSet::from_iter(column::<Vec<String>>(&row, "writers")?), column(&row, "horizon")?);
        let has_waited = self.arrivals.contains_key(&carrier.oid);
        let arrival = self.arrivals.entry(carrier.oid).or_insert_with(|| Arrival {
            members: members.to_vec(),
            writers: writers.clone(),
            horizon,
            since: Instant::now(),
        });
        arrival.writers.retain(|writer| writers.contains(writer));
        let is_open = match column(&row, "standby")? {
            true => column::<i64>(&row, "oldest")? < arrival.horizon,
            false => !arrival.writers.is_empty() || column(&row, "prepared")?,
        };
        if is_open {
            let text = format!(
                "the rows of {} wait for transactions that were open when it joined the stream. See pg_locks and \
                 pg_prepared_xacts",
                carrier.name
            );
            if !has_waited {
                info!("{text}");
            }
            match arrival.since.elapsed() > PATIENCE {
                true => findings.lack(text),
                false => findings.is_waiting = true,
            }
        } else if let Some(publication) = inventory.publication.as_ref().filter(|it| has_waited && it.owned) {
            // Servers from before May 2025 remember from such a transaction that the table is not published. A
            // statement that changes nothing makes them look again.
            let (name, operations) = (sql::identifier(&publication.name), publication.operations.join(", "));
            let touch =
                format!("{}; ALTER PUBLICATION {name} SET (publish = '{operations}')", Wait::Briefly.settings());
            session.execute(&touch).await.unwrap_or_else(|fault| debug!("{fault}"));
        }
        Ok(!is_open)
    }

    fn report(&mut self, Findings { gaps, unread, is_waiting }: Findings, mark: Option<Mark>) -> TableReport<Mark> {
        let (slight, grave): (Vec<_>, Vec<_>) =
            gaps.into_iter().partition(|gap| matches!(gap.harm, Harm::Slight | Harm::AtFirst));
        slight.into_iter().for_each(|gap| self.database.warn_once(gap.text));
        let suspected = std::mem::replace(&mut self.suspected, grave.iter().map(|gap| gap.text.clone()).collect());
        let (certain, doubtful): (Vec<_>, Vec<_>) = grave.into_iter().partition(|gap| suspected.contains(&gap.text));
        let reported = std::mem::replace(&mut self.reported, certain.iter().map(|gap| gap.text.clone()).collect());
        certain.iter().filter(|gap| !reported.contains(&gap.text)).for_each(|gap| error!("{}", gap.text));
        let texts = |gaps: &mut dyn Iterator<Item = &Gap>| {
            let texts: Vec<_> = gaps.take(MOST_NAMED).map(|gap| gap.text.as_str()).collect();
            (!texts.is_empty()).then(|| texts.join("\n"))
        };
        let missing = texts(&mut certain.iter().filter(|gap| matches!(gap.harm, Harm::Wrong | Harm::Missing)));
        TableReport {
            mark,
            attachments: self.roster.take_changes(),
            unread,
            // While one text gives way to another, the health stays red.
            alarm: texts(&mut certain.iter().chain(doubtful.iter().filter(|_| !reported.is_empty()))),
            missing_changes: missing
                .map(|texts| Error::fatal("some tables' changes cannot arrive", format!("Mend this:\n{texts}"))),
            is_settled: !is_waiting && doubtful.is_empty(),
        }
    }
}

/// Brings the roster's members up to date, and returns the streamed tables that it does not vouch for.
fn note_members<'a>(
    database: &Database,
    inventory: &'a Inventory,
    gaps: &[Gap],
    roster: &mut Roster,
) -> Vec<(&'a CatalogTable, Member)> {
    roster.oids().into_iter().filter(|&oid| inventory.get(oid).is_none()).for_each(|oid| roster.remove(oid));
    // A plugin that sends every table skips some changes of one without a replica identity.
    let lossy = gaps.iter().filter(|gap| gap.harm == Harm::Missing && database.publication().is_none());
    let lossy: BTreeSet<_> = lossy.flat_map(|gap| &gap.tables).collect();
    let is_renumbered = roster.head.publication != inventory.publication.as_ref().map(|it| it.oid);
    let mut newcomers = Vec::new();
    for leaf in inventory.leaves() {
        match (Member::of(inventory, leaf), roster.get(leaf.oid)) {
            (Some(now), _) if !leaf.has_identity() && lossy.contains(&leaf.oid) => {
                roster.put(leaf.oid, Member { ways: Vec::new(), ..now });
            }
            (Some(now), Some(known)) if known.goes_on_as(&now, is_renumbered) => {
                roster.put(leaf.oid, Member { joined_late: known.joined_late, ..now });
            }
            (Some(now), _) => newcomers.push((leaf, now)),
            (None, Some(known)) if leaf.captured => {
                if !known.ways.is_empty() {
                    warn!(
                        "{} has left the stream. Its rows are read again when it is back, and `rowtide verify --repair` \
                         then removes those that were deleted meanwhile",
                        leaf.name
                    );
                }
                roster.put(leaf.oid, Member { ways: Vec::new(), ..known.clone() });
            }
            (None, _) => roster.remove(leaf.oid),
        }
    }
    newcomers
}

/// Why this role cannot read all the table's rows.
async fn denial(database: &Database, session: &Session, table: &CatalogTable) -> Result<Option<String>> {
    let rights = session.query_one(RIGHTS, &[&table.schema, &table.oid]).await?;
    let (name, user) = (&table.name, sql::identifier(&database.settings.user));
    let remedy = if !column::<bool>(&rights, "usable")? {
        format!("GRANT USAGE ON SCHEMA {} TO {user}", sql::identifier(&name.namespace))
    } else if !column::<bool>(&rights, "readable")? {
        format!("GRANT SELECT ON {} TO {user}", sql::table(name))
    } else if column(&rights, "policed")? {
        format!("ALTER ROLE {user} BYPASSRLS")
    } else {
        return Ok(None);
    };
    Ok(Some(format!("{name} has joined the stream, and {user} may not read the rows that it had. Run {remedy}")))
}

/// What selects the rows of these partitions among their root's: empty for all rows, and `None` while one is locked.
async fn condition(
    session: &Session,
    inventory: &Inventory,
    carrier: &CatalogTable,
    members: &[(u32, Member)],
) -> Result<Option<String>> {
    let is_below = |leaf: &&CatalogTable| inventory.lineage(leaf).any(|above| above.oid == carrier.oid);
    if !carrier.partitioned || inventory.leaves().filter(is_below).count() == members.len() {
        return Ok(Some(String::new()));
    }
    let oids = members.iter().map(|(oid, _)| oid.to_string()).collect::<Vec<_>>().join(",");
    let query = format!(
        "{}; SELECT string_agg('(' || coalesce(pg_catalog.pg_get_partition_constraintdef(oid), 'true') || ')', ' OR ')
        FROM unnest('{{{oids}}}'::oid[]) AS oid",
        Wait::Briefly.settings()
    );
    match session.value(&query).await {
        Err(fault) if fault.is_transient() => Ok(None),
        outcome => outcome.map(Some),
    }
}
