package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"millrace/merger/schema"
	"millrace/merger/state"

	"github.com/agnivade/levenshtein"
)

// parametersKey is the setting that holds some of the Dataflow template's. It is gone once they are translated.
const parametersKey = "parameters"

// Parameter is one of the template's.
type Parameter struct {
	Name string
	// key is the setting that takes its value, after convert if that is set.
	key     string
	convert func(string) (string, error)
	// note says why it means nothing here.
	note string
}

// Parameters lists them all.
func Parameters() []Parameter {
	minutes := func(v string) (string, error) {
		if v == "0" {
			return "never", nil
		}
		return v + "m", count(new(int), v, 0, 1e6)
	}
	// The template never sets that field, so whoever has it wants the schema.
	name := func(v string) (string, error) {
		return strings.ReplaceAll(v, "{_metadata_dataset}", schema.SchemaField), nil
	}
	python := func(string) (string, error) {
		return "", errors.New("names a transform in Python, which Millrace does not run; write it in JavaScript")
	}
	const loads, noPython, noWorkers = "rows are loaded by jobs, each exactly once", "there is no Python", "there is no Dataflow job"
	all := []Parameter{
		{Name: "inputFilePattern", key: "bucket"},
		{Name: "inputFileFormat", key: "file_format"},
		{Name: "gcsPubSubSubscription", key: "subscription"},
		{Name: "streamName", key: "stream_name"},
		{Name: "rfcStartDateTime", key: "files_since"},
		{Name: "fileReadConcurrency", note: "files are read one after another"},
		{Name: "outputProjectId", key: "project"},
		{Name: "outputStagingDatasetTemplate", key: "staging_dataset", convert: name},
		{Name: "outputStagingTableNameTemplate", key: "staging_table", convert: name},
		{Name: "outputDatasetTemplate", key: "replica_dataset", convert: name},
		{Name: "outputTableNameTemplate", key: "replica_table", convert: name},
		{Name: "ignoreFields", key: "ignore_fields"},
		{Name: "mergeFrequencyMinutes", key: "merge_interval", convert: minutes},
		{Name: "deadLetterQueueDirectory", key: "dlq"},
		{Name: "dlqRetryMinutes", key: "dlq_retry_interval", convert: minutes},
		{Name: "dataStreamRootUrl", note: "types come from the files and from the tables that are there"},
		{Name: "applyMerge", key: "table_mode", convert: func(v string) (string, error) {
			var merges bool
			if err := truth(&merges, strings.ToLower(v)); merges || err != nil {
				return "", err
			}
			return string(state.StagingOnly), nil
		}},
		{Name: "mergeConcurrency", key: "merge_concurrency"},
		{Name: "partitionRetentionDays", note: "a merge takes every new row, however old"},
		{Name: "datastreamSourceType", note: "the kind of source is told from each event's fields"},
		{Name: "useStorageWriteApi", note: loads}, {Name: "useStorageWriteApiAtLeastOnce", note: loads},
		{Name: "numStorageWriteApiStreams", note: loads}, {Name: "storageWriteApiTriggeringFrequencySec", note: loads},
		{Name: "javascriptTextTransformGcsPath", key: "transform_file"},
		{Name: "javascriptTextTransformFunctionName", key: "transform_function"},
		{Name: "javascriptTextTransformReloadIntervalMinutes", key: "transform_reload", convert: minutes},
		{Name: "pythonTextTransformGcsPath", convert: python}, {Name: "pythonTextTransformFunctionName", convert: python},
		{Name: "pythonRuntimeVersion", note: noPython}, {Name: "runtimeRetries", note: noPython},
	}
	for _, option := range []string{"autoscalingAlgorithm", "diskSizeGb", "enableStreamingEngine", "experiments", "maxNumWorkers", "numWorkers", "stagingLocation", "tempLocation", "workerMachineType"} {
		all = append(all, Parameter{Name: option, note: noWorkers})
	}
	return all
}

func findParameter(name string) *Parameter {
	all := Parameters()
	if i := slices.IndexFunc(all, func(p Parameter) bool { return p.Name == name }); i >= 0 {
		return &all[i]
	}
	return nil
}

func nearestParameter(name string) (best string, distance int) {
	for i, p := range Parameters() {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(p.Name)); i == 0 || d < distance {
			best, distance = p.Name, d
		}
	}
	return best, distance
}

// ownSeparator is how gcloud lets a list have another than the comma.
var ownSeparator = regexp.MustCompile(`(?s)^\^([^^]+)\^(.*)$`)

// splitParameters takes what has no = for more of the value before, as in ignoreFields=a,b.
func splitParameters(list value, into map[string]value) error {
	name := ""
	for _, text := range list.items {
		separator := ","
		if parts := ownSeparator.FindStringSubmatch(text); parts != nil {
			separator, text = parts[1], parts[2]
		}
		for item := range strings.SplitSeq(text, separator) {
			key, given, ok := strings.Cut(strings.TrimSpace(item), "=")
			if key = strings.TrimSpace(key); !ok && key == "" {
				continue
			} else if !ok && name == "ignoreFields" {
				into[name].items[0] += "," + key
				continue
			}
			if near, _ := nearestParameter(key); !ok || findParameter(key) == nil {
				return fmt.Errorf("%s: %q is not a parameter of the template with = and a value; did you mean %s?", list.where, key, near)
			}
			name, into[key] = key, value{items: []string{strings.TrimSpace(given)}, where: list.where, dir: list.dir}
		}
	}
	return nil
}

// translate replaces the template's parameters, among what one input says, with settings. A setting that it has itself wins.
func translate(values map[string]value) (notes []string, _ error) {
	if err := splitParameters(values[parametersKey], values); err != nil {
		return nil, err
	}
	delete(values, parametersKey)
	settings := map[string]value{}
	for _, p := range Parameters() {
		v, given := values[p.Name]
		text := strings.Join(v.items, ",")
		if delete(values, p.Name); !given || text == "" {
			continue
		} else if p.note != "" {
			notes = append(notes, "the parameter "+p.Name+" means nothing here: "+p.note)
			continue
		}
		var err error
		if p.convert != nil {
			if text, err = p.convert(text); err != nil {
				return nil, fmt.Errorf("%s: %s %w", v.where, p.Name, err)
			}
		}
		set := func(key, text string) {
			settings[key] = value{items: []string{text}, where: v.where + ": " + p.Name, dir: v.dir, parameter: true}
		}
		if p.key == "bucket" {
			place, prefix := splitPattern(text)
			set("prefix", prefix)
			text = place
		}
		if text != "" {
			set(p.key, text)
		}
	}
	maps.Copy(settings, values)
	maps.Copy(values, settings)
	return notes, nil
}

// splitPattern divides a path, up to its first wildcard, into a bucket and a prefix. Of a folder, the last step is the prefix.
func splitPattern(pattern string) (place, prefix string) {
	if at := strings.IndexAny(pattern, "*?"); at >= 0 {
		pattern = pattern[:strings.LastIndexByte(pattern[:at], '/')+1]
	}
	if rest, ok := strings.CutPrefix(pattern, "gs://"); ok {
		name, prefix, _ := strings.Cut(rest, "/")
		return "gs://" + name, "/" + prefix
	}
	if pattern = filepath.Clean(pattern); strings.HasPrefix(filepath.Base(pattern), ".") {
		return pattern, "/"
	}
	return filepath.Dir(pattern), filepath.Base(pattern)
}

// implyMerge makes a merger of what has the template's input and no source.
func implyMerge(values map[string]value) error {
	_, source := values["source"]
	_, only := values["only"]
	_, bucket := values["bucket"]
	if values["subscription"].parameter && !bucket {
		return errors.New("gcsPubSubSubscription needs inputFilePattern too: Millrace lists the bucket for the files that no notification has named")
	} else if values["bucket"].parameter && !source && !only {
		values["only"] = value{items: []string{"merge"}}
	}
	return nil
}
