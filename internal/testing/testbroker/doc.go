// Package testbroker gives tests a real Apache Pulsar, and ways to upset it.
//
//	func TestMain(m *testing.M) { testbroker.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		t.Parallel()
//		b := testbroker.Shared(t)
//		topic := b.Topic(t)
//		ids := b.Send(t, topic, testbroker.Messages{Count: 100, Batch: 10})
//		proxy := b.Proxy(t)
//		client := testbroker.Client(t, proxy.ClientOptions())
//		...
//		proxy.Drop()
//	}
//
// [Shared] is the cluster at PULSAR_URL and PULSAR_ADMIN_URL, or else a broker
// started for this test binary. [Private] and [Lazy] always start their own,
// which can be configured, killed and restarted. Starting uses Docker where it
// runs, and otherwise Java 17 and Maven. With neither, a test skips, unless CI
// is set: then it fails. Programs without a test use [Connect] and [Start].
//
// [NewCluster] starts ZooKeeper, a bookie and several brokers, each of which can be
// stopped, killed and frozen.
//
// A broker never outlives the process that started it, even one that is killed.
//
// Tests on one broker stay apart by using topics of their own, and by staging
// network faults in a [Proxy] of their own. The scenario package below this one
// runs a test on each kind of broker and each read path.
package testbroker
