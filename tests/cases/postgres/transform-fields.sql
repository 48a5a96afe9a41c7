-- @about Kafka's field transforms chained after an unwrap, with predicates for tombstones, headers and topics.
-- @set extended.headers.enabled=false
-- @set value.converter.replace.null.with.default=false
-- @set predicates=tombstone,moved,noise
-- @set predicates.tombstone.type=org.apache.kafka.connect.transforms.predicates.RecordIsTombstone
-- @set predicates.moved.type=org.apache.kafka.connect.transforms.predicates.HasHeaderKey
-- @set predicates.moved.name=__debezium.oldkey
-- @set predicates.noise.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
-- @set predicates.noise.pattern=.*\.visits
-- @set transforms=quiet,unwrap,trim,mask,stars,stamp,flag,rekey,route,tag
-- @set transforms.quiet.type=org.apache.kafka.connect.transforms.Filter
-- @set transforms.quiet.predicate=noise
-- @set transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState
-- @set transforms.unwrap.delete.tombstone.handling.mode=delete-to-tombstone
-- @set transforms.trim.type=org.apache.kafka.connect.transforms.ReplaceField$Value
-- @set transforms.trim.exclude=secret
-- @set transforms.trim.renames=name:title
-- @set transforms.trim.replace.null.with.default=false
-- @set transforms.mask.type=org.apache.kafka.connect.transforms.MaskField$Value
-- @set transforms.mask.fields=age,ratio,adult,tags
-- @set transforms.mask.predicate=tombstone
-- @set transforms.mask.negate=true
-- @set transforms.stars.type=org.apache.kafka.connect.transforms.MaskField$Value
-- @set transforms.stars.fields=card,pin
-- @set transforms.stars.replacement=42
-- @set transforms.stars.predicate=tombstone
-- @set transforms.stars.negate=true
-- @set transforms.stamp.type=org.apache.kafka.connect.transforms.InsertField$Value
-- @set transforms.stamp.topic.field=origin!
-- @set transforms.stamp.timestamp.field=sent
-- @set transforms.stamp.partition.field=part?
-- @set transforms.stamp.static.field=site
-- @set transforms.stamp.static.value=north
-- @set transforms.flag.type=org.apache.kafka.connect.transforms.InsertField$Value
-- @set transforms.flag.static.field=moved
-- @set transforms.flag.static.value=yes
-- @set transforms.flag.predicate=moved
-- @set transforms.rekey.type=org.apache.kafka.connect.transforms.ValueToKey
-- @set transforms.rekey.fields=title,id
-- @set transforms.rekey.predicate=tombstone
-- @set transforms.rekey.negate=true
-- @set transforms.route.type=org.apache.kafka.connect.transforms.RegexRouter
-- @set transforms.route.regex=(?<site>[^.]+)\.([^.]+)\.([^.]+)
-- @set transforms.route.replacement=$3_${site}_json
-- @set transforms.tag.type=org.apache.kafka.connect.transforms.InsertField$Key
-- @set transforms.tag.topic.field=topic
CREATE TABLE users (id int PRIMARY KEY, name text, secret text, age int, ratio float8, adult bool, tags text[], card text, pin bigint, city text DEFAULT 'Port Town');
CREATE TABLE visits (id int PRIMARY KEY);
ALTER TABLE zz_sync ADD name text;
ALTER TABLE zz_sync ADD id int;
INSERT INTO users VALUES (1, 'Ada', 'x', 36, 0.5, true, '{a}', '0000', 1234, 'Hill');
INSERT INTO visits VALUES (1);
-- @start
INSERT INTO users VALUES (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO visits VALUES (2);
UPDATE users SET id = 10 WHERE id = 1;
DELETE FROM users WHERE id = 2;
