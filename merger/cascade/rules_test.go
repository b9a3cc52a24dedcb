package cascade

import (
	"errors"
	"strings"
	"testing"

	"millrace/change"
)

// The expected changes follow InnoDB's rules for foreign keys, and docs/reference/events.md for what is resynced.

const (
	cascades = change.Cascade
	setsNull = change.SetNull
	noAction = change.Action("")
)

var parentTable = cascadeTable{name: "parent", columns: "id,note"}

// refersTo is a foreign key from a column to the id of the table that the column is named after.
func refersTo(parent string, onDelete, onUpdate change.Action) foreignKey {
	return foreignKey{columns: parent, parent: parent, parentColumns: "id", onDelete: onDelete, onUpdate: onUpdate}
}

// childTable has an id and the column of its foreign key.
func childTable(name string, key foreignKey, rows ...string) cascadeTable {
	return cascadeTable{name: name, columns: "id," + key.columns, foreignKeys: []foreignKey{key}, rows: rows}
}

func TestCascadeActions(t *testing.T) {
	family := func(onDelete, onUpdate change.Action) []cascadeTable {
		return []cascadeTable{parentTable, childTable("child", refersTo("parent", onDelete, onUpdate), "a,1", "b,1", "c,2", "d,NULL")}
	}
	deletion := []loggedChange{logDelete("parent", "1,x")}
	rekeying := []loggedChange{logUpdate("parent", "1,x", "9,x")}
	runCascadeCases(t, map[string]cascadeCase{
		"ON DELETE CASCADE": {
			tables: family(cascades, setsNull), log: deletion,
			changes: []string{"child DELETE a,1", "child DELETE b,1"},
		},
		"ON DELETE SET NULL": {
			tables: family(setsNull, cascades), log: deletion,
			changes: []string{"child UPDATE-INSERT a,NULL", "child UPDATE-INSERT b,NULL"},
		},
		"ON UPDATE CASCADE": {
			tables: family(setsNull, cascades), log: rekeying,
			changes: []string{"child UPDATE-INSERT a,9", "child UPDATE-INSERT b,9"},
		},
		"ON UPDATE SET NULL": {
			tables: family(cascades, setsNull), log: rekeying,
			changes: []string{"child UPDATE-INSERT a,NULL", "child UPDATE-INSERT b,NULL"},
		},
		"a delete with only an update rule": {tables: family(noAction, cascades), log: deletion},
		"an update with only a delete rule": {tables: family(cascades, noAction), log: rekeying},
		"an update that keeps the key":      {tables: family(setsNull, setsNull), log: []loggedChange{logUpdate("parent", "1,x", "1,y")}},
		"a parent without children":         {tables: family(cascades, cascades), log: []loggedChange{logDelete("parent", "3,x")}},
	})
}

func TestCascadeFollowsTheOrderOfTheLog(t *testing.T) {
	tables := []cascadeTable{parentTable, childTable("child", refersTo("parent", cascades, cascades), "a,1", "b,2")}
	runCascadeCases(t, map[string]cascadeCase{
		"a child that is inserted before the delete goes, and one after it stays": {
			tables:  tables,
			log:     []loggedChange{logInsert("child", "c,1"), logDelete("parent", "1,x"), logInsert("parent", "1,y"), logInsert("child", "d,1")},
			changes: []string{"child DELETE a,1", "child DELETE c,1"},
		},
		"children that trade parents first": {
			tables:  tables,
			log:     []loggedChange{logUpdate("child", "a,1", "a,2"), logUpdate("child", "b,2", "b,1"), logDelete("parent", "1,x")},
			changes: []string{"child DELETE b,1"},
		},
		"a child that is deleted first": {
			tables: tables,
			log:    []loggedChange{logDelete("child", "a,1"), logDelete("parent", "1,x")},
		},
		"a parent that gets a new key and is then deleted": {
			tables:  tables,
			log:     []loggedChange{logUpdate("parent", "1,x", "9,x"), logDelete("parent", "9,x")},
			changes: []string{"child UPDATE-INSERT a,9", "child DELETE a,9"},
		},
		"parents that swap keys": {
			tables:  tables,
			log:     []loggedChange{logUpdate("parent", "1,x", "9,x"), logUpdate("parent", "2,y", "1,y"), logUpdate("parent", "9,x", "2,x")},
			changes: []string{"child UPDATE-INSERT a,9", "child UPDATE-INSERT b,1", "child UPDATE-INSERT a,2"},
		},
	})
}

func TestCascadeShapes(t *testing.T) {
	deletion := []loggedChange{logDelete("parent", "1,x")}
	grandchild := childTable("grandchild", refersTo("child", cascades, cascades), "x,a", "y,b")
	sharesID := foreignKey{columns: "id", parent: "parent", parentColumns: "id", onUpdate: cascades}
	diamond := func(onDelete change.Action) []cascadeTable {
		return []cascadeTable{
			parentTable,
			childTable("left", refersTo("parent", cascades, noAction), "l,1"),
			childTable("right", refersTo("parent", cascades, noAction), "r,1"),
			{name: "bottom", columns: "id,left,right", rows: []string{"b,l,r"}, foreignKeys: []foreignKey{refersTo("left", setsNull, noAction), refersTo("right", onDelete, noAction)}},
		}
	}
	keyless := func(onDelete change.Action) []cascadeTable {
		child := childTable("child", refersTo("parent", onDelete, noAction), "a,1", "a,1", "a,2")
		child.keyless = true
		return []cascadeTable{parentTable, child}
	}
	runCascadeCases(t, map[string]cascadeCase{
		"a chain of deletes": {
			tables: []cascadeTable{parentTable, grandchild, childTable("child", refersTo("parent", cascades, noAction), "a,1", "b,2")}, log: deletion,
			changes: []string{"grandchild DELETE x,a", "child DELETE a,1"},
		},
		"SET NULL ends a chain": {
			tables: []cascadeTable{parentTable, childTable("child", refersTo("parent", setsNull, noAction), "a,1"), grandchild}, log: deletion,
			changes: []string{"child UPDATE-INSERT a,NULL"},
		},
		"SET NULL is an update to the rows that refer to that column": {
			tables: []cascadeTable{
				parentTable,
				childTable("child", refersTo("parent", setsNull, noAction), "a,1"),
				childTable("grandchild", foreignKey{columns: "ref", parent: "child", parentColumns: "parent", onDelete: cascades, onUpdate: cascades}, "x,1"),
			},
			log:     deletion,
			changes: []string{"child UPDATE-INSERT a,NULL", "grandchild UPDATE-INSERT x,NULL"},
		},
		"a chain of updates through a child's own key": {
			tables:  []cascadeTable{parentTable, {name: "child", columns: "id,note", foreignKeys: []foreignKey{sharesID}, rows: []string{"a,n"}}, grandchild},
			log:     []loggedChange{logUpdate("parent", "a,x", "z,x")},
			changes: []string{"child UPDATE-DELETE a,n", "child UPDATE-INSERT z,n", "grandchild UPDATE-INSERT x,z"},
		},
		"a tree in one table": {
			tables:  []cascadeTable{childTable("node", refersTo("node", cascades, noAction), "1,NULL", "2,1", "3,2", "4,3", "5,NULL")},
			log:     []loggedChange{logDelete("node", "1,NULL")},
			changes: []string{"node DELETE 2,1", "node DELETE 3,2", "node DELETE 4,3"},
		},
		"a ring in one table": {
			tables:  []cascadeTable{childTable("node", refersTo("node", cascades, noAction), "1,2", "2,1")},
			log:     []loggedChange{logDelete("node", "1,2")},
			changes: []string{"node DELETE 2,1"},
		},
		"a row that is its own parent": {
			tables: []cascadeTable{childTable("node", refersTo("node", setsNull, noAction), "1,1")},
			log:    []loggedChange{logDelete("node", "1,1")},
		},
		"a diamond that updates a row twice stages the last version": {
			tables: diamond(setsNull), log: deletion,
			changes: []string{"left DELETE l,1", "right DELETE r,1", "bottom UPDATE-INSERT b,NULL,NULL"},
		},
		"a diamond that updates and deletes a row stages the delete": {
			tables: diamond(cascades), log: deletion,
			changes: []string{"left DELETE l,1", "right DELETE r,1", "bottom DELETE b,NULL,r"},
		},
		"each copy of a keyless row is deleted": {
			tables: keyless(cascades), log: deletion,
			changes: []string{"child DELETE a,1", "child DELETE a,1"},
		},
		"each copy of a keyless row that is left is replaced": {
			tables: keyless(setsNull), log: []loggedChange{logDelete("child", "a,1"), logDelete("parent", "1,x")},
			changes: []string{"child UPDATE-DELETE a,1", "child UPDATE-INSERT a,NULL"},
		},
	})
}

func TestCascadeByTwoColumns(t *testing.T) {
	key := foreignKey{columns: "p,q", parent: "parent", parentColumns: "id,note", onDelete: cascades, onUpdate: cascades, match: change.Caseless}
	tables := []cascadeTable{parentTable, childTable("child", key, "a,1,23", "b,12,3", "c,1,NULL", "d,K,x")}
	runCascadeCases(t, map[string]cascadeCase{
		"both must match":                    {tables: tables, log: []loggedChange{logDelete("parent", "1,23")}, changes: []string{"child DELETE a,1,23"}},
		"a key with a NULL refers to no row": {tables: tables, log: []loggedChange{logDelete("parent", "1,NULL")}},
		"a key that had a NULL moves no row": {tables: tables, log: []loggedChange{logUpdate("parent", "1,NULL", "1,y")}},
		"a column that does not change keeps the child's spelling": {
			tables: tables, log: []loggedChange{logUpdate("parent", "k,x", "k,y")},
			changes: []string{"child UPDATE-INSERT d,K,y"},
		},
	})
}

func TestCascadeByCollation(t *testing.T) {
	family := func(match change.Match, rows ...string) []cascadeTable {
		key := refersTo("parent", cascades, cascades)
		key.match = match
		return []cascadeTable{parentTable, childTable("child", key, rows...)}
	}
	deletion := []loggedChange{logDelete("parent", "key,x")}
	child := []string{"child"}
	runCascadeCases(t, map[string]cascadeCase{
		"binary": {
			tables: family(change.Exact, "a,key", "b,key ", "c,KEY"), log: deletion,
			changes: []string{"child DELETE a,key"},
		},
		"binary, with trailing spaces ignored": {
			tables: family(change.Padded, "a,key", "b,key  ", "c,KEY", "d, key"), log: []loggedChange{logDelete("parent", "key ,x")},
			changes: []string{"child DELETE a,key", "child DELETE b,key  "},
		},
		"caseless": {
			tables: family(change.Caseless, "a,key", "b,KeY", "c,keys"), log: deletion,
			changes: []string{"child DELETE a,key", "child DELETE b,KeY"},
		},
		"a change of case alone is carried": {
			tables: family(change.Caseless, "a,key"), log: []loggedChange{logUpdate("parent", "key,x", "KEY,x")},
			changes: []string{"child UPDATE-INSERT a,KEY"},
		},
		"accented children that begin or end differently do not match": {
			tables: family(change.Caseless, "a,key", "b,béy", "c,kéx"), log: deletion,
			changes: []string{"child DELETE a,key"},
		},
		"an accented child that may match": {tables: family(change.Caseless, "a,kéy"), log: deletion, resynced: child},
		"a child with a trailing space":    {tables: family(change.Caseless, "a,key "), log: deletion, resynced: child},
		"an accented parent":               {tables: family(change.Caseless, "a,key"), log: []loggedChange{logDelete("parent", "kéy,x")}, resynced: child},
		"a collation that is not known":    {tables: family(change.Opaque, "a,key"), log: deletion, resynced: child},
		"an accented child that was deleted first": {
			tables: family(change.Caseless, "a,kéy"), log: []loggedChange{logDelete("child", "a,kéy"), logDelete("parent", "key,x")},
		},
	})
}

func TestCascadeDoubt(t *testing.T) {
	deletion := []loggedChange{logDelete("parent", "1,x")}
	padded := childTable("child", refersTo("parent", cascades, noAction), "a,1")
	padded.sourceType = "char(5)"
	feeding := func(onDelete change.Action) []cascadeTable {
		key := refersTo("parent", onDelete, noAction)
		key.feedsGenerated = true
		return []cascadeTable{parentTable, childTable("child", key, "a,1")}
	}
	opaque := refersTo("parent", cascades, noAction)
	opaque.match = change.Opaque
	runCascadeCases(t, map[string]cascadeCase{
		"a CHAR that refers to another type":         {tables: []cascadeTable{parentTable, padded}, log: deletion, resynced: []string{"child"}},
		"an update under a generated column":         {tables: feeding(setsNull), log: deletion, resynced: []string{"child"}},
		"a delete under a generated column is exact": {tables: feeding(cascades), log: deletion, changes: []string{"child DELETE a,1"}},
		"doubt spreads to every descendant, and not to a sibling": {
			tables: []cascadeTable{
				parentTable,
				childTable("third", refersTo("second", cascades, noAction)),
				childTable("second", refersTo("first", cascades, noAction)),
				childTable("first", opaque, "a,1"),
				childTable("sibling", refersTo("parent", cascades, noAction), "s,1"),
			},
			log:      deletion,
			changes:  []string{"sibling DELETE s,1"},
			resynced: []string{"third", "second", "first"},
		},
	})
}

func TestCascadeIsBounded(t *testing.T) {
	const mebibyte = 1 << 20
	key := refersTo("parent", cascades, cascades)
	wideChild := func(count int) []cascadeTable {
		rows := numberedRows(count, ",1,"+strings.Repeat("x", mebibyte))
		return []cascadeTable{parentTable, {name: "child", columns: "id,parent,text", foreignKeys: []foreignKey{key}, rows: rows}}
	}
	t.Run("by the rows that it changes", func(t *testing.T) {
		// Each of these updates changes the same 1 MiB.
		var log []loggedChange
		for range 65 {
			log = append(log, logUpdate("parent", "1,x", "2,x"), logUpdate("parent", "2,x", "1,x"))
		}
		if _, err := simulate(wideChild(1), log[:10]); err != nil {
			t.Errorf("10 MiB gave %v", err)
		}
		if _, err := simulate(wideChild(1), log); !errors.Is(err, errTooMany) {
			t.Errorf("130 MiB gave %v", err)
		}
	})
}
