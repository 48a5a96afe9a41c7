//! After random DDL, the catalog that followed the binlog equals the server's.
//!
//! A streamed row is compared with a new connector's snapshot of it, schemas included. Both went through our parser,
//! so columns and keys are also compared with `information_schema`.

use fastrand::Rng;

use super::*;

const TABLES: usize = 12;
const ROUNDS: usize = 2;
const STATEMENTS: usize = 200;

const CHARSETS: &[&str] = &["latin1", "utf8mb4", "cp1250", "utf8", "utf16", "binary"];

/// Each with some defaults that it takes.
const TYPES: &[(&str, &[&str])] = &[
    ("int", &["-7", "'12'", "0x10", "1.5", "TRUE"]),
    ("integer(5) unsigned", &["4000000000"]),
    ("int1 zerofill", &["3"]),
    ("middleint", &["-1"]),
    ("smallint unsigned", &["65535"]),
    ("bigint unsigned", &["18446744073709551615"]),
    ("serial", &[]),
    ("dec(7,3)", &["1.5", "'-.25'", "1e2", "0.0005"]),
    ("numeric", &["5"]),
    ("float", &["0.25"]),
    ("float(30)", &["1e10"]),
    ("double precision", &["-1.5e-7"]),
    ("bit", &["1", "b'0'"]),
    ("bit(11)", &["b'101'", "300"]),
    ("char(3)", &["'é '", "''"]),
    ("character varying(8)", &["'it''s'", "\"a\\tb\"", "12", "_utf8'x'"]),
    ("varchar(8) CHARSET latin1", &["'é'"]),
    ("varchar(8) COLLATE cp1250_bin", &["'a' 'b'"]),
    ("national char(2)", &["N'é'"]),
    ("char(2) ascii", &[]),
    ("tinytext", &[]),
    ("long varbinary", &[]),
    ("binary(3)", &["'a'", "0x0102"]),
    ("varbinary(5)", &["x'00'"]),
    ("enum('a', 'b c ', 'd''e') CHARSET latin1", &["'B C'"]),
    ("set('x', 'y', 'z') CHARSET utf8mb4", &["'z,x'", "''"]),
    ("date", &["'2020-1-2'", "20200102"]),
    ("time(2)", &["'-1:2:3.456'", "10203"]),
    ("datetime(3)", &["'2020-01-02 03:04:05.6'", "NOW(3)"]),
    ("timestamp", &["'2020-01-02 03:04:05'", "CURRENT_TIMESTAMP"]),
    ("year", &["1999", "'05'"]),
    ("int AS (1 + 2)", &[]),
];

/// What only MariaDB takes, or reads in its own way.
const MARIADB_TYPES: &[(&str, &[&str])] = &[
    ("int", &["CASE WHEN 1 IS NOT NULL THEN 1 ELSE NULL END", "(-(7))", "(1 + 2)", "x'31'", "2.5e0", "ABS(-1)"]),
    ("float", &["0.1234567"]),
    ("double(6,2)", &["0.125", "'1.005'"]),
    ("text", &["'é'", "12", "CONCAT('a', 'b')"]),
    ("blob", &["0xFF"]),
    ("varchar(8) COMPRESSED", &["'a'"]),
    ("varchar(1200) CHARSET utf8mb4", &["'😀'"]),
    ("enum('👍', 'b?', 'c') CHARSET utf8mb4", &["'👍'"]),
    ("time(1)", &["'2020-01-02 03:04:05.67'"]),
    ("datetime", &["'2020-01-02 03:04:05.9'", "(NOW())", "SYSDATE()"]),
    ("timestamp ON UPDATE NOW()", &["'2020-01-02 03:04:05.99'"]),
    ("uuid", &["'123E4567E89B12D3A456426655440000'", "UUID()"]),
    ("inet6", &["'0:0:0:0:0:0:0:1'"]),
    ("inet4", &["'010.0.0.1'"]),
    ("int AS (1 + 2) PERSISTENT", &[]),
];

struct Author<'a> {
    db: &'a Database,
    random: Rng,
    mariadb: bool,
}

impl Author<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn table(&mut self) -> String {
        format!("t{}", self.random.usize(..TABLES))
    }

    fn name(&mut self) -> String {
        self.pick(&["a", "B", "c", "`d e`", "1f", "comment", "`key`", "größe", "b", "a_2"]).into()
    }

    /// One of the table's columns or indexes.
    fn existing(&mut self, table: &str, column: &str, view: &str) -> String {
        let names = self.db.rows(&format!(
            "SELECT {column} FROM information_schema.{view} WHERE table_schema = 'inventory' AND table_name = '{table}' ORDER BY 1"
        ));
        format!("`{}`", self.random.choice(names).unwrap_or_default())
    }

    /// What a table is converted to. The servers garble their own ENUM and SET labels on the way to UTF-16.
    fn target_charset(&mut self, table: &str) -> &'static str {
        let labelled = self.db.rows(&format!(
            "SELECT 1 FROM information_schema.columns
             WHERE table_schema = 'inventory' AND table_name = '{table}' AND data_type IN ('enum', 'set')"
        ));
        let charsets = CHARSETS[..5].iter().copied().filter(|&charset| charset != "utf16" || labelled.is_empty());
        self.pick(&charsets.collect::<Vec<_>>())
    }

    fn definition(&mut self) -> String {
        let types = if self.mariadb && self.random.bool() { MARIADB_TYPES } else { TYPES };
        let (name, defaults) = self.pick(types);
        let default =
            self.random.choice(defaults).filter(|_| self.random.bool()).map(|value| format!(" DEFAULT {value}"));
        let null = self.pick(&["", "", " NOT NULL", " NOT NULL", " NULL"]);
        let more = self.pick(&[
            "",
            "",
            "",
            " UNIQUE",
            " UNIQUE KEY",
            " COMMENT 'not null, first'",
            " /* key */",
            " /*!50000 KEY */",
        ]);
        format!("{name}{null}{}{more}", default.unwrap_or_default())
    }

    fn clause(&mut self, table: &str) -> String {
        let [one, other] = [(); 2].map(|()| self.existing(table, "column_name", "columns"));
        let (name, definition, charset) = (self.name(), self.definition(), self.pick(CHARSETS));
        let place = [String::new(), " FIRST".into(), format!(" AFTER {other}")][self.random.usize(..3)].clone();
        let (exists, absent) =
            if self.mariadb && self.random.bool() { ("IF EXISTS ", "IF NOT EXISTS ") } else { ("", "") };
        match self.random.u8(..24) {
            0..=3 => format!("ADD {absent}{name} {definition}{place}"),
            4 => format!("ADD ({name} {definition}, {} {})", self.name(), self.definition()),
            5 | 6 => format!("DROP COLUMN {exists}{one}"),
            7 | 8 => format!("MODIFY {exists}{one} {definition}{place}"),
            9 => format!("CHANGE {exists}{one} {name} {definition}{place}"),
            10 => format!("RENAME COLUMN {one} TO {other}, RENAME COLUMN {other} TO {one}"),
            11 => format!("ALTER {one} {}", self.pick(&["SET DEFAULT 1", "DROP DEFAULT"])),
            12 => format!("ADD PRIMARY KEY ({one}, {other})"),
            13 => format!("ADD UNIQUE {absent}({one})"),
            14 => format!("ADD CONSTRAINT {name} UNIQUE ({one}{}, {other} DESC)", self.pick(&["", "(1)"])),
            15 => format!("ADD INDEX ({one})"),
            16..=18 => format!("DROP KEY {exists}{}", self.existing(table, "index_name", "statistics")),
            19 => format!("RENAME INDEX {} TO {name}", self.existing(table, "index_name", "statistics")),
            20 => format!("ADD FOREIGN KEY ({one}) REFERENCES parent (id)"),
            21 => format!("DEFAULT CHARSET = {charset}"),
            22 => format!("CONVERT TO CHARACTER SET {}", self.target_charset(table)),
            _ => self.pick(&["ENGINE = InnoDB", "COLLATE latin1_bin", "COMMENT 'x', ALGORITHM = COPY", "FORCE"]).into(),
        }
    }

    fn create(&mut self, table: &str) -> String {
        let columns = ["a", "b", "c"].map(|name| format!("{name} {}", self.definition())).join(", ");
        let options = self.pick(&["", "", "CHARSET latin1", "ENGINE=InnoDB, COLLATE=utf8mb4_bin"]);
        format!("CREATE TABLE IF NOT EXISTS {table} ({columns}) {options}")
    }

    fn statement(&mut self) -> String {
        let (table, other) = (self.table(), self.table());
        match self.random.u8(..40) {
            0 => format!("DROP TABLE {table}"),
            1 | 2 => format!("CREATE TABLE {table} LIKE {other}"),
            3..=6 => self.create(&table),
            7 => format!("RENAME TABLE {table} TO spare, {other} TO {table}, spare TO {other}"),
            8 => format!("ALTER TABLE {table} {}, RENAME TO {other}", self.clause(&table)),
            9 => format!("ALTER DATABASE inventory CHARACTER SET {}", self.pick(CHARSETS)),
            10 => format!(
                "CREATE UNIQUE INDEX {} ON {table} ({})",
                self.name(),
                self.existing(&table, "column_name", "columns")
            ),
            11 => format!("DROP INDEX {} ON {table}", self.existing(&table, "index_name", "statistics")),
            _ => {
                let clauses: Vec<_> = (0..self.random.usize(1..4)).map(|_| self.clause(&table)).collect();
                let openings = ["", "", "SET STATEMENT sql_mode = 'ANSI,TIME_ROUND_FRACTIONAL' FOR "];
                let opening = if self.mariadb { self.pick(&openings) } else { "" };
                format!("{opening}ALTER TABLE {table} {}", clauses.join(", "))
            }
        }
    }
}

/// A row whose values tell signedness, character sets and labels apart.
fn insert(db: &Database, table: &str) -> String {
    let values = db.value(&format!(
        "SELECT GROUP_CONCAT(CASE WHEN extra LIKE '% GENERATED' THEN 'DEFAULT' WHEN data_type LIKE '%int' THEN '1e30'
            WHEN data_type IN ('enum', 'set', 'year', 'time', 'bit', 'float', 'double', 'decimal') THEN '2'
            WHEN data_type = 'uuid' THEN 'UUID()' WHEN data_type = 'inet4' THEN '''1.2.3.4''' WHEN data_type = 'inet6' THEN '''::2'''
            WHEN data_type LIKE 'date%' OR data_type = 'timestamp' THEN '20200304' ELSE '''é''' END ORDER BY ordinal_position)
         FROM information_schema.columns WHERE table_schema = 'inventory' AND table_name = '{table}'"
    ));
    format!("INSERT INTO {table} VALUES ({})", values.replace("1e30", "99999999999999999999"))
}

/// The columns of the first unique index that has no nullable one.
fn key_of(db: &Database, table: &str) -> Vec<String> {
    let parts = db.query(&format!("SHOW INDEX FROM {table}"));
    let is_candidate = |index: &&[Vec<Option<String>>]| {
        index.iter().all(|part| part[1].as_deref() == Some("0") && part[9].as_deref() != Some("YES"))
    };
    let index = parts.chunk_by(|one, other| one[2] == other[2]).find(is_candidate);
    index.unwrap_or_default().iter().filter_map(|part| part[4].clone()).collect()
}

fn catalog_equals_the_servers(server: &str, seed: u64) {
    let seed = std::env::var("ROWTIDE_SEED").map_or(seed, |seed| seed.parse().unwrap());
    let db = Database::on(server);
    let mut author = Author { db: &db, random: Rng::with_seed(seed), mariadb: server == MARIADB };
    let mut session = db.session();
    session.sql(
        "SET time_zone = '-03:30'; CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (2147483647)",
    );
    let mut log: Vec<_> = (0..TABLES).map(|table| author.create(&format!("t{table}"))).collect();
    log.retain(|sql| session.try_sql(sql).is_ok());
    let config = db
        .config()
        .set("table.include.list", "inventory.t.*")
        .set_all(&[("bigint.unsigned.handling.mode", "precise"), ("skipped.operations", "t")]);
    let mut rowtide = Rowtide::new(config.clone());
    rowtide.catch_up();

    for _ in 0..ROUNDS {
        for _ in 0..STATEMENTS {
            let sql = author.statement();
            if session.try_sql(&sql).is_ok() {
                log.push(sql);
            }
        }
        let tables = db.rows("SHOW TABLES LIKE 't%'");
        let mut lax = db.session();
        lax.sql("SET sql_mode = '', foreign_key_checks = 0");
        tables.iter().for_each(|table| lax.sql(&insert(&db, table)));
        let (streamed, read) = (rowtide.catch_up(), snapshot(config.clone()));
        for table in &tables {
            let history = || {
                format!(
                    "for {table} with seed {seed}: {}\nafter\n{}",
                    db.value(&format!("SHOW CREATE TABLE {table}")),
                    log.join(";\n")
                )
            };
            let [streamed, read] = [&streamed, &read]
                .map(|records| records.iter().find(|record| record.topic == db.topic(table)).unwrap());
            for (streamed, read) in fields(streamed).iter().zip(&fields(read)) {
                assert_eq!(streamed, read, "{}", history());
            }
            assert_eq!((streamed.after(), &streamed.raw_key), (read.after(), &read.raw_key), "{}", history());

            let column = |field: &Value| {
                format!("{}|{}", field["field"].as_str().unwrap(), if field["optional"] == true { "YES" } else { "NO" })
            };
            let columns = db.rows(&format!(
                "SELECT column_name, is_nullable FROM information_schema.columns
                 WHERE table_schema = 'inventory' AND table_name = '{table}' ORDER BY ordinal_position"
            ));
            assert_eq!(fields(streamed).iter().map(column).collect::<Vec<_>>(), columns, "{}", history());
            let key: Vec<_> = streamed.key.as_object().into_iter().flat_map(|key| key.keys().cloned()).collect();
            assert_eq!(key, key_of(&db, table), "{}", history());
            lax.sql(&format!("TRUNCATE {table}"));
        }
    }
    assert!(log.len() > ROUNDS * STATEMENTS / 8, "the server took only {} statements", log.len());
}

#[test]
fn catalog_equals_mysql_5_7s() {
    catalog_equals_the_servers(MYSQL_5_7, 1);
}

#[test]
fn catalog_equals_mysql_8s() {
    catalog_equals_the_servers(MYSQL_8_4, 2);
}

#[test]
fn catalog_equals_mysql_9s() {
    catalog_equals_the_servers(MYSQL_9, 3);
}

#[test]
fn catalog_equals_mariadbs() {
    catalog_equals_the_servers(MARIADB, 4);
}
