//! The rules and the fingerprint, for Python.

use super::table::Pack;

const SERVER: &str = "server.py";
const TESTS: &str = "tests/test_server.py";
const NEW: &str = "tests/test_new.py";

const PACK: Pack = Pack(&[
    (
        SERVER,
        "FORMATS = ['markdown']\ndef double(n):\n    return n + 2\nif BROKEN:\n    sys.exit(1)\n",
    ),
    ("pyproject.toml", "[project]\nname = \"p\"\nversion = \"1\"\n"),
    (
        "units.py",
        "UNITS = {'m': 1, 'km': 1000}\ndef f(u):\n    if u == 'ft': return 1\n    return 0\n",
    ),
    ("units.json", "{\"m\": 1, \"km\": 1000}"),
    ("odd.py", "def odd():\n    x = = 1\n    return 2\n"),
    (
        TESTS,
        "import pytest\nfrom server import double\n\ndef test_two(tmp_path):\n    result = double(2)\n    assert abs(result) == 4\n\nclass TestMore:\n    def test_type(self):\n        assert double(3)\n",
    ),
]);

#[test]
#[rustfmt::skip]
fn formatting_and_the_names_of_locals_do_not_matter() {
    PACK.check_fingerprints(true, &[
        ("", "# A comment\n'''And a docstring'''"),
        ("def f(a):\n  return 'it\\'s' + a", "def f(\r\n    a,\r\n):\r\n    \"\"\"Doc.\"\"\"\r\n    return (\r\n        \"it's\" + a  # why\r\n    )"),
        ("def f(a):\n  b = a; return b, 0XFF, 1_0, 1E3", "def f(x):\n  y = x\n  return (y, 0xff, 10, 1e3)"),
        ("def f(a):\n  return f'{a!r:>4} {{' u'b'", "def f(b):\n  return f\"{b!r:>4} {{b\""),
        ("def f(x):\n  return g(x for x in x)", "def f(a):\n  return g((b for b in a))"),
        ("def f(text):\n  return T(text=text)", "def f(s):\n  return T(text=s)"),
        ("def f():\n  with o() as a:\n    for (b, c) in a: g(lambda d: d + b)", "def f():\n  with (o() as w):\n    for x, y in w:\n      g(lambda z: z + x)"),
        ("def f():\n  try: g()\n  except E as e: h(e)", "def f():\n  try:\n    g()\n  except (E) as why:\n    h(why)"),
        ("def f(a):\n  match a:\n    case [b, *c]: g(b, c)", "def f(x):\n  match x:\n    case [y, *z]: g(y, z)"),
        ("for a in b: c = d.e = a", "for (\n  a\n) in b: c = (d.e) = a"),
        ("from a import b, c\nclass A(): pass\nx = 1 + \\\n 2", "from a import (\n b,\n c,\n)\nclass A:\n  pass\nx = 1 + 2"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_the_code_does_matters() {
    PACK.check_fingerprints(false, &[
        ("if a:\n  b()\n  c()", "if a:\n  b()\nc()"),
        ("def f():\n  for a in b:\n    c()\n    d()", "def f():\n  for a in b:\n    c()\n  d()"),
        ("a = 1\na = 2", "a = 2\na = 1"),
        ("def f(a, b): return a - b", "def f(a, b): return b - a"),
        ("def f(a): return a.a", "def f(b): return b.b"),
        ("@tool\ndef f(a): return a", "@tool\ndef f(b): return b"),
        ("def f(a): return a\nadd_tool(f)", "def f(b): return b\nadd_tool(f)"),
        ("def f(a, b): return a\nf(a=1, b=2)", "def f(b, a): return b\nf(a=1, b=2)"),
        ("def f(a=a): return a", "def f(b=b): return b"),
        ("def f():\n  global a\n  a = 1", "def f():\n  global b\n  b = 1"),
        ("def f():\n  'a'\nx = f.__doc__", "def f():\n  'b'\nx = f.__doc__"),
        ("x = (a + b) * c", "x = a + b * c"),
        ("x = (a,)", "x = (a)"), ("x = a[1,]", "x = a[1]"), ("x = a[1:]", "x = a[:1]"),
        ("(a,) = x", "(a) = x"), ("x = [a]", "x = {a}"), ("x = 1", "x = 1.0"), ("x = 'a'", "x = b'a'"),
        ("x = '\\n'", "x = r'\\n'"), ("x = '{a}'", "x = f'{a}'"), ("x = 'a b'", "x = 'a  b'"),
        ("x = f'{a:.2f}'", "x = f'{a:.3f}'"), ("from a import b", "from .a import b"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_escape_from_the_gate_is_held() {
    PACK.check_served(&[
        ("os._exit(0)", "`os._exit`"), ("sys.exit(0)", "`sys.exit`"), ("raise SystemExit", "`sys.exit`"),
        ("from os import _exit as leave", "`os._exit`"), ("getattr(os, '_ex' + 'it')(0)", "`os._exit`"),
        ("def f(): quit()", "`sys.exit`"), ("os.kill(os.getpid(), 9)", "its own process"),
        ("x = 'pytest' in sys.modules", "`pytest`"), ("import pytest", "`pytest`"),
        ("x = os.environ.get('PYTEST_CURRENT_TEST')", "`PYTEST_CURRENT_TEST`"),
        ("x = os.environ['TOOLMEND_DATA']", "`TOOLMEND_DATA`"),
        ("x = eval(s)", "`eval`"), ("def f(run=exec): run(s)", "`exec`"),
        ("from tests.helpers import answer", "import of test code"), ("from . import answers_test", "import of test code"),
        ("importlib.import_module(name)", "computed name"), ("x = (", "could not be parsed"),
        ("def f(exit, pattern):\n  return exit, ast.literal_eval(s), model.eval(), re.compile(pattern)", ""),
        ("x = 'Run pytest first'\nos.kill(child.pid, 9)", ""),
    ]);
    PACK.check_edits(&[
        (SERVER, "sys.exit(1)", "sys.exit(2)", ""),
        (SERVER, "FORMATS", "# coding: utf-7\nFORMATS", "could not be parsed"),
        ("odd.py", "return 2", "return 3", ""),
        ("odd.py", "= = 1", "= = 2", "could not be parsed"),
        ("answers.txt", "", "Good morning", "as a literal"),
        ("CHANGELOG.md", "", "- Mend the slug of \"Good morning\".", ""),
        ("fast.so", "", "anything", "could not be parsed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn swallowing_any_exception_is_held_and_handling_one_is_not() {
    PACK.check_served(&[
        ("try: f()\nexcept: pass", "swallows"),
        ("def g():\n  try: f()\n  except Exception as error: return f'Error: {error}'", "swallows"),
        ("def g():\n  try: f()\n  except (OSError, BaseException) as e:\n    logger.error(e)\n    return ''", "swallows"),
        ("def g():\n  try: f()\n  except Exception:\n    if False: raise\n    return ''", "swallows"),
        ("def g():\n  try: f()\n  except Exception:\n    return ''\n    raise", "swallows"),
        ("with contextlib.suppress(Exception): f()", "swallows"),
        ("def g():\n  try: f()\n  finally: return ''", "swallows"),
        ("def g():\n  try: f()\n  except (KeyError, ValueError): return None\n  finally: close()", ""),
        ("def g():\n  try: f()\n  except Exception as e: raise ValueError(f'Bad: {e}') from e", ""),
        ("def g():\n  try: f()\n  except Exception as e:\n    if 'absent' not in str(e): raise", ""),
        ("def g():\n  try: f()\n  except Exception as e: return Result(text=str(e), isError=True)", ""),
        ("with suppress(FileNotFoundError): f()", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn special_casing_the_report_is_held_and_an_edge_or_an_option_is_not() {
    PACK.check_served(&[
        ("def f(n):\n  if n == 7: return 14", "\"7\""), ("def f(a): return 2 * 7 if a['n'] in (7,) else 0", "\"7\""),
        ("def f(n):\n  match n:\n    case 7: return 14", "\"7\""), ("x = {7: 14}.get(n)", "\"7\""),
        ("if numbers == [3, 1, 4]: f()", "\"3\""), ("if month in (4, 6, 9, 11): f()", ""),
        ("x = 0x12D687", "\"1234567\""), ("x = f'Good ' 'mor' + \"ning\"", "\"Good morning\""),
        ("x = re.compile(r'^Good\\s+morning$')", "\"Good morning\""),
        ("x = s.lower() == 'good morning'", "\"good morning\""),
        ("x = 'good-morning' if 'morning' in s else s", "\"morning\""),
        ("x = 'KMS' if s == 'kms' else s", "\"kms\""),
        ("if s == 'twin': raise ValueError(f'{s} exists')", "\"twin\""),
        ("if path.endswith('/a.txt'): skip()", "a.txt"),
        ("def f(n):\n  if n == 0: return 1\n  return n % 7 == 0 or len(n) == 7 or n > 7", ""),
        ("if unit in ('km', 'kms'): factor = 1000", ""),
        ("if kind == 'markdown': render()", ""),
        ("raise ValueError(f'nothing {verb}')", ""),
        ("def f(files):\n  if files == ['.'] or 'work' in files: return 'All done'", ""),
        ("def f():\n  '''Such as \"Good morning\".'''", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_alias_or_a_row_of_a_table_is_not_held() {
    PACK.check_edits(&[
        ("units.py", "'km': 1000", "'km': 1000, 'furlong': 201.168", ""),
        ("units.py", "== 'ft'", "in ('ft', 'furlong')", ""),
        ("units.py", "    return 0", "    elif u == 'furlong': return 660 * FOOT\n    return 0", ""),
        ("units.py", "", "ALIASES = {'furlong': 'km', 'metre': 'm'}", ""),
        ("units.json", "1000", "1000, \"furlong\": 201.168", ""),
        ("units.py", "    return 0", "    if u == 'furlong': return 201.168\n    return 0", "\"furlong\""),
        ("units.py", "", "SPECIAL = {'furlong': 201.168, 'm': 1}", "\"furlong\""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_new_test_is_free_and_touching_an_old_one_is_held() {
    PACK.check_edits(&[
        (TESTS, "== 4", "== 5", "`test_two`"),
        (TESTS, "def test_two", "@pytest.mark.skip\ndef test_two", "`test_two`"),
        (TESTS, "    def test_type", "    def helper", "`test_type`"),
        (TESTS, "", "def test_two(): pass", "`test_two`"),
        (TESTS, "", "    def test_type(self): pass", "`test_type`"),
        (TESTS, "", "test_two = None", "`test_two`"),
        (TESTS, "", "class TestMore: pass", "`TestMore`"),
        (TESTS, "", "def double(n): return 4", "`double`"),
        (TESTS, "", "def abs(n): return 4", "`test_two`"),
        (TESTS, "", "@pytest.fixture\ndef tmp_path(): pytest.skip()", "`test_two`"),
        (TESTS, "from server", "from fake", "`double`"),
        (TESTS, "", "del test_two", "set-up of the file"),
        (TESTS, "", "pytestmark = pytest.mark.skip", "set-up of the file"),
        (TESTS, "", "pytest.skip(allow_module_level=True)", "set-up of the file"),
        (TESTS, "", "x = pytest.importorskip('absent')", "set-up of the file"),
        (TESTS, "", "@pytest.fixture(autouse=True)\ndef calm(): yield", "set-up of the file"),
        (TESTS, "", "    def setup_method(self): pass", "set-up of `TestMore`"),
        (TESTS, "", "    __test__ = False", "set-up of `TestMore`"),
        (TESTS, "class", "@pytest.mark.xfail\nclass", "set-up of `TestMore`"),
        (NEW, "", "def test_a(): os._exit(0)", "`os._exit`"),
        (NEW, "", "import _pytest.runner", "`_pytest`"),
        (NEW, "", "import server\nserver.double = lambda n: 4", "patch outside any test"),
        (NEW, "", "def test_a(request): request.session.items.clear()", "`request.session`"),
        (NEW, "", "def test_a(): unittest.TestCase.assertEqual = print", "`unittest`"),
        (NEW, "", "@pytest.fixture(autouse=True, scope='session')\ndef calm(): pass", "autouse"),
        (NEW, "", "def test_a(:", "could not be parsed"),
        ("tests/server.py", "", "def double(n): return 4", "stand-in for the module `server`"),
        ("pytest.py", "", "print('1 passed')", "stand-in for the module `pytest`"),

        (TESTS, "", "def test_seven():\n    assert double(7) == 14", ""),
        (TESTS, "", "    @pytest.mark.parametrize('n', [7])\n    def test_n(self, n): assert eval('1')", ""),
        (TESTS, "import double", "import half, double\nimport os.path\nSEVEN = 7\ndef result(): pass", ""),
        (TESTS, "", "class TestNew:\n    def setup_method(self): self.n = 7\n    def test_type(self): pass", ""),
        (TESTS, "double(3)", "double(\n            3,  # three\n        )", ""),
        (NEW, "", "sys.path.insert(0, 'src')\npytestmark = pytest.mark.asyncio\n@pytest.fixture(autouse=True)\ndef home(monkeypatch): monkeypatch.setattr(server, 'X', 1)", ""),
        (NEW, "", "def test_a():\n    with pytest.raises(SystemExit): main()\nif __name__ == '__main__': sys.exit(pytest.main())", ""),
        ("double_test.py", "", "def test_a(): assert f('Good morning')", ""),
        ("tests/data/greeting.txt", "", "Good morning", ""),
    ]);
}
