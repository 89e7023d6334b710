/* The report's formats as files. page_test.sh has the page in a browser. */
#include "tests/support/made_up.h"
#include "tests/support/support.h"

static ran report(const char *flags) {
  const char *path = made_up(
      "hostile.jsonl",
      "case copy x=1 | {'name':'=1+1','count':3}\n"
      "a fast 1\n"
      "a @x 2\n"
      "b bad wrong {'reason':'</script><img src=x> a|b `c` \\u0022d\\u0022,\\n\\u001b[2J'}");
  return shell(OPMATCH " report %s %s", path, flags);
}

TEST(no_cell_of_a_spreadsheet_is_a_formula_or_spills) {
  g_auto(ran) r = report("--format csv");
  assert_status(r, 0);
  g_auto(GStrv) lines = g_strsplit(r.out, "\r\n", -1);
  g_assert_cmpint(g_strv_length(lines), ==, 5);
  assert_contains(lines[1], "\"copy x=1\",\"'=1+1\",3,");
  assert_contains(lines[1], "\"winner\",false,1.0,\"host\",1000.0,990.0,1010.0,");
  assert_contains(lines[2], "\"'@x\"");
  assert_contains(lines[3], " \"\"d\"\",\\x0a\\x1b[2J\"");
  g_autoptr(GRegex) not_a_separator = g_regex_new("\"[^\"]*\"|[^,]", 0, 0, NULL);
  g_autofree char *head = g_regex_replace(not_a_separator, lines[0], -1, 0, "", 0, NULL);
  g_autofree char *last = g_regex_replace(not_a_separator, lines[3], -1, 0, "", 0, NULL);
  g_assert_cmpstr(head, ==, last);
}

TEST(markdown_has_failures_first_and_keeps_text_in_code_spans) {
  g_auto(ran) r = report("--format Markdown");
  assert_contains(r.out,
                  "| `` </script><img src=x> a\\|b `c` \"d\",\\x0a\\x1b[2J `` | **wrong** |\n");
  assert_contains(strstr(r.out, "**wrong**"), "| `copy x=1` | `=1+1` | `a` | `fast` | 1.00 us |");
}

TEST(the_page_names_no_address_and_lets_no_text_end_its_data) {
  g_auto(ran) r = report("");
  assert_lacks(r.out, "://");
  assert_lacks(r.out, "<img");
  assert_contains(r.out, "\\u003c/script>\\u003cimg");
}

TEST(the_ending_chooses_the_format_and_results_are_never_replaced) {
  const char *path = made_up("mine.jsonl", "case copy x=1\na x 1");
  g_auto(ran) r = shell("set -- " OPMATCH " report %1$s -o; for e in CSV md md html; do \"$@\" "
                        "%1$s.$e && head -c 7 %1$s.$e; done; \"$@\" %1$s",
                        path);
  g_assert_cmpstr(r.out, ==, "machine# opmat# opmat<!docty");
  assert_status(r, 2);
  assert_refused("report x --format pdf", "html, csv and markdown");
}

TEST(unlike_machines_each_have_their_own_winners) {
  g_auto(ran) r = shell(
      OPMATCH " report --format markdown %s %s", made_up("one.jsonl", "case copy x=1\na fast 1"),
      made_up("two.jsonl",
              "run {'machine':{'processor':'Slide rule'}}\ncase copy x=1\na slow 9\nend"));
  assert_contains(strstr(r.out, "## `Slide rule"), "`slow` | 9.00 us");
}
