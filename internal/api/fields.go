package api

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"millrace/internal/config"
)

// honoured lists, by message, the fields that may be set. A message that is not here may have any.
var honoured = map[protoreflect.Name]string{
	"ConnectionProfile":         "name createTime updateTime labels displayName satisfiesPzs satisfiesPzi mysqlProfile postgresqlProfile gcsProfile bigqueryProfile forwardSshConnectivity staticServiceIpConnectivity",
	"MysqlProfile":              "hostname port username password sslConfig",
	"PostgresqlProfile":         "hostname port username password database sslConfig",
	"Stream":                    "name createTime updateTime labels displayName satisfiesPzs satisfiesPzi sourceConfig destinationConfig state backfillAll backfillNone errors lastRecoveryTime",
	"SourceConfig":              "sourceConnectionProfile mysqlSourceConfig postgresqlSourceConfig",
	"BackfillAllStrategy":       "mysqlExcludedObjects postgresqlExcludedObjects",
	"BigQueryDestinationConfig": "singleTargetDataset sourceHierarchyDatasets dataFreshness merge appendOnly",
	"DatasetTemplate":           "location datasetIdPrefix",
	"CdcStrategy":               "specificStartPosition mostRecentStartPosition",
	"SpecificStartPosition":     "mysqlLogPosition mysqlGtidPosition",
	"SourceObjectIdentifier":    "mysqlIdentifier postgresqlIdentifier",
	"StartBackfillJobRequest":   "object",

	"DiscoverConnectionProfileRequest": "parent connectionProfile connectionProfileName fullHierarchy hierarchyDepth mysqlRdbms postgresqlRdbms",
}

// honour refuses the first field that is set and is not honoured.
func honour(m protoreflect.Message, path string) (err error) {
	allowed, limited := honoured[m.Descriptor().Name()]
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if limited && !slices.Contains(strings.Fields(allowed), field.JSONName()) {
			err = invalid("Millrace cannot honour " + path + field.JSONName())
		} else if field.Message() != nil && field.Cardinality() != protoreflect.Repeated {
			err = honour(value.Message(), path+field.JSONName()+".")
		}
		return err == nil
	})
	return err
}

// readHonoured is read for a message that must be honoured whole.
func (r *request) readHonoured(m proto.Message) error {
	if err := r.read(m); err != nil {
		return err
	}
	return honour(m.ProtoReflect(), "")
}

// outputs are the fields that only the daemon sets.
var outputs = []string{"name", "createTime", "updateTime", "errors", "lastRecoveryTime", "satisfiesPzs", "satisfiesPzi"}

// update gives a message the fields of another that a mask names. With no mask those are all that the other has.
func update(into, from proto.Message, mask string) error {
	var paths []string
	if mask == "" || mask == "*" {
		for fields, i := from.ProtoReflect().Descriptor().Fields(), 0; i < fields.Len(); i++ {
			if f := fields.Get(i); !slices.Contains(outputs, f.JSONName()) && (from.ProtoReflect().Has(f) || mask == "*" && f.ContainingOneof() == nil) {
				paths = append(paths, f.JSONName())
			}
		}
	} else {
		paths = strings.Split(mask, ",")
	}
	for _, path := range paths {
		to, given, steps := into.ProtoReflect(), from.ProtoReflect(), strings.Split(camel(strings.TrimSpace(path)), ".")
		for i, step := range steps {
			field := to.Descriptor().Fields().ByJSONName(step)
			switch {
			case field == nil || i == 0 && slices.Contains(outputs, step) || i < len(steps)-1 && (field.Message() == nil || field.Cardinality() == protoreflect.Repeated):
				return invalid("updateMask has " + path + ", which is no field that can be changed")
			case i < len(steps)-1:
				to, given = to.Mutable(field).Message(), given.Get(field).Message()
			case given.Has(field):
				to.Set(field, given.Get(field))
			default:
				to.Clear(field)
			}
		}
	}
	return honour(into.ProtoReflect(), "")
}

// newName is that of what a request creates. Its parts become a folder's name.
func (r *request) newName(parameter string) (string, error) {
	parent := strings.Split(r.parent(), "/")
	for what, id := range map[string]string{parameter: r.query[parameter], "the project": parent[1], "the location": parent[3]} {
		if !config.IDForm.MatchString(id) {
			return "", invalid(what + " must be 1 to 60 lower-case letters, digits, - and _, and begin with a letter or a digit")
		}
	}
	return r.name + "/" + r.query[parameter], nil
}
