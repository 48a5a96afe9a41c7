"""The servers that can be asked for, by name."""

from __future__ import annotations

from . import apicurio, connect, kafka, mysql, opensearch, postgres, rabbitmq, rocketmq
from .server import Request, Server

NAMES = [*postgres.NAMES, *mysql.NAMES, *kafka.NAMES, *connect.NAMES, *apicurio.NAMES,
         *opensearch.NAMES, *rabbitmq.NAMES, *rocketmq.NAMES]


def install(request: Request) -> Server:
    if request.name in postgres.NAMES:
        return postgres.Postgres(request)
    if request.name in mysql.NAMES:
        return mysql.Mysql(request)
    if request.name in connect.NAMES:
        return connect.Connect(request)
    if request.name in apicurio.NAMES:
        return apicurio.Apicurio(request)
    if request.name in opensearch.NAMES:
        return opensearch.OpenSearch(request)
    if request.name in rabbitmq.NAMES:
        return rabbitmq.RabbitMq(request)
    if request.name in rocketmq.NAMES:
        return rocketmq.RocketMq(request)
    return kafka.Kafka(request)
