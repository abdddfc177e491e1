// Package subscription tests package subscription against stock consumers on a real broker.
package subscription
