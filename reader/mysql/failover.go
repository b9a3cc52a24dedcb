package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	proto "github.com/go-mysql-org/go-mysql/mysql"
)

const (
	// lookAround is how often a stream with GTIDs asks whether another server has taken over.
	lookAround = 5 * time.Second
	// standstill is how long a replica that lacks some of the stream's transactions is given to get the next.
	standstill = 15 * time.Second
)

// candidate is a server that one of the addresses leads to.
type candidate struct {
	address, identity string
	// primary is true if it takes writes and follows no other.
	primary bool
	err     error
}

func probe(ctx context.Context, cfg Config, address string) (found candidate) {
	c, err := dial(ctx, cfg, address)
	if err != nil {
		return candidate{err: err}
	}
	defer c.Leave()
	defer context.AfterFunc(ctx, c.Abort)()
	vars, err := c.variables("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'server_id', 'read_only', 'version')")
	if err != nil {
		return candidate{err: err}
	}
	// An account that may not ask is told so by the checks.
	follows, _ := replicates(c, strings.Contains(vars["version"], "MariaDB"))
	return candidate{address: address, identity: identity(vars), primary: vars["read_only"] == "OFF" && !follows}
}

// replicates reports whether a server is applying another's log.
func replicates(c *conn, mariaDB bool) (bool, error) {
	if mariaDB {
		status, err := c.variables("SHOW GLOBAL STATUS LIKE 'Slaves_running'")
		return number(status["slaves_running"]) > 0, err
	}
	all, err := channels(c, false)
	const applierRunning = 11
	return slices.ContainsFunc(all, func(row []string) bool { return row[applierRunning] == "Yes" }), err
}

// channels has a row for each server that one is set up to follow.
func channels(c *conn, mariaDB bool) ([][]string, error) {
	if mariaDB {
		return c.query("SHOW ALL SLAVES STATUS")
	}
	rows, err := c.query("SHOW REPLICA STATUS")
	if code(err) == proto.ER_PARSE_ERROR {
		return c.query("SHOW SLAVE STATUS")
	}
	return rows, err
}

// choose picks among the addresses: a primary before a replica, then the server that was read last, then the first.
func choose(ctx context.Context, cfg Config, last string) (candidate, error) {
	all := make([]candidate, len(cfg.Addresses))
	var probes sync.WaitGroup
	for i, address := range cfg.Addresses {
		probes.Go(func() { all[i] = probe(ctx, cfg, address) })
	}
	probes.Wait()
	rank := func(c candidate) int {
		return slices.Index([]bool{c.primary && c.identity == last, c.primary, c.err == nil && c.identity == last, c.err == nil, true}, true)
	}
	best := slices.MinFunc(all, func(a, b candidate) int { return cmp.Compare(rank(a), rank(b)) })
	if best.err == nil {
		return best, nil
	}
	var errs []error
	for _, c := range all {
		errs = append(errs, c.err)
	}
	return best, errors.Join(errs...)
}

// watch returns once another server is the one to follow. The old one may live on, and merely have nothing new.
func (s *Source) watch(ctx context.Context) error {
	for {
		select {
		case <-time.After(lookAround):
		case <-ctx.Done():
			return ctx.Err()
		}
		best, err := choose(ctx, s.cfg, s.server.identity)
		if err == nil && best.identity != s.server.identity && (best.primary || best.address == s.address) {
			return fmt.Errorf("%s has taken over, at %s", best.identity, best.address)
		}
	}
}

// kinship is how another server's transactions compare with those that the stream has delivered.
type kinship struct {
	// related is true if they share an origin.
	related bool
	// ahead is true if it has some that the stream does not.
	ahead bool
	// progress is empty if it has them all. Otherwise it changes as it gets more of them.
	progress string
}

func (s *Source) kinship(c *conn, p *position) (k kinship, err error) {
	if s.server.mariaDB {
		rows, err := c.query("SELECT @@global.gtid_binlog_state")
		if err != nil {
			return k, err
		}
		return p.Domains.kinship(rows[0][0]), nil
	}
	ours := quoteText(p.GTIDs.String())
	rows, err := c.query(fmt.Sprintf("SELECT GTID_SUBTRACT(%[1]s, @@global.gtid_executed), GTID_SUBSET(@@global.gtid_executed, %[1]s)", ours))
	if err != nil {
		return k, err
	}
	lacked, err := parseGTIDs(rows[0][0])
	return kinship{related: err == nil && !lacked.contains(p.GTIDs), ahead: rows[0][1] == "0", progress: rows[0][0]}, err
}

const gapLost = "the source's new server lacks transactions that the stream had delivered"

// failOver says whether the log of another server continues from a position.
// It gives a replica that is behind the time to catch up.
func (s *Source) failOver(ctx context.Context, p *position) (related bool, gap string, err error) {
	if p.GTIDs == nil && len(p.Domains) == 0 {
		return false, "", nil
	}
	err = s.pool.With(ctx, func(c *conn) error {
		var last string
		var since time.Time
		return poll(ctx, func() (bool, error) {
			// Asked first, so that what a replica applied before it stopped counts.
			self := probe(ctx, s.cfg, s.address)
			k, err := s.kinship(c, p)
			if related = k.related; self.err != nil || err != nil || !related || k.progress == "" {
				return true, cmp.Or(self.err, err)
			}
			if k.progress != last {
				last, since = k.progress, s.now()
			}
			switch waited := s.now().Sub(since) >= standstill; {
			case self.primary || waited && k.ahead:
				gap = gapLost
			case waited:
				return true, fmt.Errorf("the replica at %s is behind what the stream has already delivered; promote it, or let it catch up", s.address)
			}
			return gap != "", nil
		})
	})
	if p.File, p.Offset, p.Witness, p.Seeking = "", 0, (witness{}), s.server.mariaDB; !related || gap != "" || err != nil {
		return related, gap, err
	}
	gap, err = s.findGap(ctx, p)
	return true, gap, err
}

// domains is MariaDB's position: the last transaction of each domain.
type domains map[uint32]domainID

type domainID struct {
	server uint32
	number uint64
}

func eachDomain(text string, visit func(domain uint32, id domainID)) {
	for item := range strings.SplitSeq(text, ",") {
		var domain uint32
		var id domainID
		if n, _ := fmt.Sscanf(item, "%d-%d-%d", &domain, &id.server, &id.number); n == 3 {
			visit(domain, id)
		}
	}
}

func (d domains) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d *domains) UnmarshalText(text []byte) error {
	*d = domains{}
	eachDomain(string(text), func(domain uint32, id domainID) { (*d)[domain] = id })
	return nil
}

func (d domains) String() string {
	var items []string
	for _, domain := range slices.Sorted(maps.Keys(d)) {
		items = append(items, fmt.Sprintf("%d-%d-%d", domain, d[domain].server, d[domain].number))
	}
	return strings.Join(items, ",")
}

// kinship takes a server's gtid_binlog_state: the last transaction of each server in each domain.
func (d domains) kinship(state string) (k kinship) {
	lacked := maps.Clone(d)
	eachDomain(state, func(domain uint32, id domainID) {
		ours, has := d[domain]
		if has && id.server == ours.server {
			if k.related = true; id.number >= ours.number {
				delete(lacked, domain)
			}
		}
		k.ahead = k.ahead || !has || id.number > ours.number
	})
	if len(lacked) > 0 {
		k.progress = state
	}
	return k
}
