// Package cluster tests what only several brokers, a bookie and ZooKeeper can show.
package cluster
