from .catalogue import Entry as Entry
from .directory import Directory as Directory, Report as Report
from .shards import Shard as Shard, ShardReader as ShardReader
