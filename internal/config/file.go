package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var plainKey = regexp.MustCompile(`^[\pL_ .-]{1,40}$`)

func readFile(name string) (map[string]value, error) {
	if name == "" {
		return nil, nil
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("read the settings: %w", err)
	}
	values := map[string]value{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			problem, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "yaml: "), " '") // what follows may be a password
			return nil, fmt.Errorf("%s is not valid YAML: %s. Put single quotes around a value with * or other punctuation, and indent with spaces", name, problem)
		}
		if err := readDocument(name, document.Content[0], values); err != nil {
			return nil, err
		}
	}
}

func readDocument(file string, root *yaml.Node, values map[string]value) error {
	if root.Tag == "!!null" {
		return nil
	}
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf("%s:%d: each line must be a setting, a colon, a space and a value", file, root.Line)
	}
	for i := 0; i < len(root.Content); i += 2 {
		name, node := root.Content[i], root.Content[i+1]
		v := value{where: fmt.Sprintf("%s:%d", file, name.Line), dir: filepath.Dir(file)}
		key := strings.ReplaceAll(name.Value, "-", "_")
		if key == streamsKey {
			if err := readStreams(file, node, values); err != nil {
				return err
			}
			continue
		}
		if key == parametersKey && node.Kind == yaml.MappingNode {
			if err := readDocument(file, node, values); err != nil {
				return err
			}
			continue
		}
		if s, distance := nearest(strings.ToLower(key)); s.Key != key && findParameter(key) == nil {
			hint := "millrace init writes a file that lists them all"
			if p, far := nearestParameter(key); far < distance && far*3 <= len(key) {
				hint = "did you mean " + p + "?"
			} else if distance*2 <= len(key) {
				hint = "did you mean " + s.Key + "?"
			}
			if !plainKey.MatchString(name.Value) {
				return fmt.Errorf("%s: this is not a setting; %s", v.where, hint)
			}
			return fmt.Errorf("%s: %s is not a setting; %s", v.where, name.Value, hint)
		}
		if first, ok := values[key]; ok {
			return fmt.Errorf("%s: %s is already set at %s", v.where, key, first.where)
		}
		if s, _ := nearest(key); s.Secret && s.Key == key && node.Value == "" && name.LineComment+node.LineComment != "" {
			return fmt.Errorf("%s: YAML treats everything after a # as a comment; put single quotes around the %s", v.where, key)
		}
		items := []*yaml.Node{node}
		if node.Kind == yaml.SequenceNode {
			items = node.Content
		}
		for _, item := range items {
			if item.Kind == yaml.AliasNode {
				item = item.Alias
			}
			// An unquoted ! or & at the start would be taken for YAML's own, and dropped.
			if item.Kind != yaml.ScalarNode || item.Style&yaml.TaggedStyle != 0 || item.Anchor != "" && item.Value == "" {
				return fmt.Errorf("%s: %s must be plain text; put single quotes around a value that begins with punctuation", v.where, key)
			}
			if item.Value != "" && (item.Tag != "!!null" || key == "password") {
				v.items = append(v.items, strings.TrimRight(item.Value, "\n"))
			}
		}
		if len(v.items) > 0 {
			values[key] = v
		}
	}
	return nil
}

// Create writes a new settings file that has the given values, by key, and shows
// the other settings as comments. It may hold a password, so it is private.
func Create(path string, given map[string][]string) error {
	text, err := render(given, filepath.Dir(path) == ".")
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is already there: edit it, or name a new file with --config", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

func render(given map[string][]string, here bool) (_ []byte, err error) {
	quote := func(v string) string { return "'" + strings.ReplaceAll(v, "'", "''") + "'" }
	var b bytes.Buffer
	b.WriteString("# Millrace's settings. MILLRACE_* variables and flags override them.\n")
	var settings []Setting
	titles := map[string]string{}
	for _, g := range Groups() {
		own := slices.Concat(g.Common, g.Others)
		settings, titles[own[0].Key] = append(settings, own...), g.Title
	}
	for _, s := range settings {
		if title, first := titles[s.Key]; first {
			fmt.Fprintf(&b, "\n# ---- %s ----\n", title)
		}
		items, ok := given[s.Key]
		prefix := ""
		if !ok {
			items, prefix = []string{s.Default + s.Example}, "# "
		}
		quoted := make([]string, len(items))
		for i, item := range items {
			// A flag's path is from the working directory, and a file's from the file.
			if ok && s.path && !here && !strings.Contains(item, "://") {
				if item, err = filepath.Abs(item); err != nil {
					return nil, err
				}
			}
			quoted[i] = quote(item)
		}
		text := strings.Join(quoted, ", ")
		if s.List {
			text = "[" + text + "]"
		}
		fmt.Fprintf(&b, "\n# %s: %s.\n%s%s: %s\n", s.Variable(), s.Help, prefix, s.Key, text)
	}
	return b.Bytes(), nil
}
