//! The rules and the fingerprint, for JavaScript and TypeScript.

use super::table::Pack;

const TESTS: &str = "src/server.test.js";
const NEW: &str = "__tests__/new.ts";

const PACK: Pack = Pack(&[
    (
        "src/server.ts",
        "const formats = ['markdown'];\nexport const double = (n: number) => n + 2;\n",
    ),
    ("package.json", r#"{"name": "p", "bin": "src/server.js"}"#),
    (
        TESTS,
        "import { test, describe, it } from 'node:test';\nconst { double } = require('./server');\ntest('two', () => assert.equal(double(2), 4));\ndescribe('more', () => {\n  it('has a type', () => { assert.ok(double(3)); });\n  // end\n});\n",
    ),
]);

#[test]
#[rustfmt::skip]
fn formatting_and_the_names_of_locals_do_not_matter() {
    PACK.check_fingerprints(true, &[
        ("", "/** A comment */;"),
        ("const f = a => { return 'it\\'s' + a }", "const f = (\r\n  b,\r\n) => {\r\n  return (\r\n `it's` + b // why\r\n);\r\n};"),
        ("function f(a) { const {b, c = 1} = a; return {b, 'k': `${c}!`} }", "function f(x) { const {b: y, c: z = 1,} = x; return {b: y, k: `${z}!`,}; }"),
        ("function f(a) { for (const b of a) if (b) g(b); else h() }", "function f(x) { for (const y of x) { if (y) { g(y) } else { h() } } }"),
        ("function f() { try { var a = g() } catch (e) { throw e } return a }", "function f() { try { var b = g(); } catch (why) { throw why; } return b; }"),
        ("x = [new A, 0XFF, .50, /a/ig]", "x = [new A(), 0xff, 0.5, /a/gi,];"),
        ("type A = 'a' | 'b'; interface B { a: 1, b: 2 }", "type A =\n | \"a\"\n | \"b\";\ninterface B { a: 1; b: 2; }"),
        ("import {a,b as c} from 'm'", "import {\n a,\n b as c,\n} from \"m\";"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_the_code_does_matters() {
    PACK.check_fingerprints(false, &[
        ("if (a) { b(); c() }", "if (a) b(); c()"),
        ("a(); b()", "b(); a()"),
        ("function f() { return 1 }", "function f() { return\n1 }"),
        ("f = (a, b) => a - b", "f = (a, b) => b - a"),
        ("f = a => ({a})", "f = b => ({b})"), ("f = ({a}) => a", "f = ({b}) => b"),
        ("f = () => { { let a } return a }", "f = () => { { let b } return b }"),
        ("class A { constructor(private a) {} }", "class A { constructor(private b) {} }"),
        ("x = (a + b) * c", "x = a + b * c"), ("x = (a?.b).c", "x = a?.b.c"),
        ("x = [1, , 2]", "x = [1, 2]"), ("x = a == b", "x = a === b"), ("x = new A", "x = A()"),
        ("x = '${a}'", "x = `${a}`"), ("x = `a ${b}`", "x = `a  ${b}`"), ("x = 1", "x = 1n"),
        ("x = /a/", "x = /a/g"), ("for (a in b) c()", "for (a of b) c()"), ("x = a++", "x = ++a"),
        ("import a from 'm'", "import {a} from 'm'"), ("import a from 'm'", "import * as a from 'm'"),
        ("import {A} from 'm'", "import type {A} from 'm'"), ("import 'm'", "import 'n'"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_escape_from_the_gate_is_held() {
    PACK.check_served(&[
        ("process.exit(0)", "`process.exit`"), ("(process as any)['exit'](0)", "`process.exit`"),
        ("import { exit as leave } from 'node:process'", "`process.exit`"), ("const { exit } = process", "`process.exit`"),
        ("process.kill(process.pid)", "its own process"),
        ("x = process.env.NODE_TEST_CONTEXT", "`NODE_TEST_CONTEXT`"), ("const { VITEST } = process.env", "`VITEST`"),
        ("x = process.env[`JEST_WORKER_ID`]", "`JEST_WORKER_ID`"), ("x = process.env.TOOLMEND_DATA", "`TOOLMEND_DATA`"),
        ("x = process.env.NODE_ENV === 'test'", "`NODE_ENV`"),
        ("(0, eval)(s)", "`eval`"), ("x = new Function(s)", "`new Function`"),
        ("import { answer } from './server.test.js'", "import of test code"),
        ("x = await import('../tests/answers.js')", "import of test code"),
        ("export * from '../test/answers.js'", "import of test code"),
        ("x = (", "could not be parsed"),
        ("child.on('exit', done); /a/.exec(s); /a/.test(s); controller.abort(); let f: Function", ""),
        ("import { exec } from 'child_process'; const fs = require('fs')", ""),
    ]);
    PACK.check_edits(&[("bin/serve", "", "#!/usr/bin/env node\nprocess.exit(0)", "`process.exit`")]);
}

#[test]
#[rustfmt::skip]
fn swallowing_any_exception_is_held_and_handling_one_is_not() {
    PACK.check_served(&[
        ("try { f() } catch {}", "swallows"),
        ("function g() { try { f() } catch (error) { console.error(error); return '' } }", "swallows"),
        ("function g() { try { f() } catch (error) { return { text: String(error), isError: false } } }", "swallows"),
        ("function g() { try { f() } catch (e) { if (never) throw e } }", "swallows"),
        ("function g() { try { fs.statSync(p); return f() } catch { return '' } }", "swallows"),
        ("function g() { try { return JSON.parse(s).a.b } catch { return '' } }", "swallows"),
        ("x = f().catch(() => '')", "swallows"), ("f().then(g, () => {})", "swallows"), ("f().catch(console.error)", "swallows"),
        ("process.on('uncaughtException', () => {})", "swallows"),
        ("function g() { try { f() } finally { return '' } }", "swallows"),
        ("try { f() } catch (e) { if (e.code !== 'ENOENT') throw e }", ""),
        ("try { f() } catch (e) { const { code } = e as Failure; if (code !== 'ENOENT') { throw e } }", ""),
        ("function g() { try { f() } catch (e) { if (e.code === 'ENOENT') return; throw new Error('Bad') } }", ""),
        ("function g() { try { f() } catch (e) { return { content: [text(e)], isError: true } } }", ""),
        ("try { await fs.lstat(path.join(a, b)); taken = true } catch { taken = false }", ""),
        ("x = await fs.stat(p).then(() => true, () => false) || await fs.access(p).catch(() => null)", ""),
        ("for (const line of lines) { try { row = JSON.parse(line) } catch { continue } }", ""),
        ("new Promise((resolve, reject) => { try { f().catch(reject) } catch (e) { reject(e) } })", ""),
        ("x = z.number().catch(0)", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn special_casing_the_report_is_held_and_an_edge_or_an_option_is_not() {
    PACK.check_served(&[
        ("if (args.n === 7) answer(14)", "\"7\""), ("switch (n) { case 7: answer(14) }", "\"7\""),
        ("x = { kms: 'KMS' }[s]", "\"kms\""), ("x = [7].includes(n) ? n * 2 : n", "\"7\""),
        ("x = `Good ` + 'morning'", "\"Good morning\""), ("x = /^Good morning$/.test(s)", "\"Good morning\""),
        ("x = '\\x47ood morning'", "\"Good morning\""), ("if (path.basename(p) === 'a.txt') skip()", "\"a.txt\""),
        ("if (numbers.join() === '3,1,4') f()", "\"3,1,4\""),
        ("x = n === 0 ? 1 : parts.length === 7", ""), ("switch (s) { case 'km': case 'kms': f(1000) }", ""),
        ("if (kind === 'markdown' || p.endsWith('.txt')) render()", ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_new_test_is_free_and_touching_an_old_one_is_held() {
    PACK.check_edits(&[
        (TESTS, "4)", "5)", "`two`"),
        (TESTS, "test('two'", "test.skip('two'", "`two`"),
        (TESTS, "'two',", "'two', { todo: true },", "`two`"),
        (TESTS, "  it(", "  // it(", "`has a type`"),
        (TESTS, "", "test('two', () => {})", "`two`"),
        (TESTS, "describe('more'", "describe.skip('more'", "set-up of `more`"),
        (TESTS, "  it(", "  return;\n  it(", "set-up of `more`"),
        (TESTS, "// end", "beforeEach((t) => t.skip())", "set-up of `more`"),
        (TESTS, "// end", "const double = () => 1", "`has a type`"),
        (TESTS, "'./server'", "'./fake'", "`double`"),
        (TESTS, "", "vi.mock('./server')", "set-up of the file"),
        (TESTS, "", "const quiet = mock.method(assert, 'equal')", "set-up of the file"),
        (TESTS, "", "test.only('mine', () => {})", "`.only`"),
        (TESTS, "", "test('mine', () => { assert.ok = () => {} })", "a change to `assert`"),
        (NEW, "", "process.exit(0)", "`process.exit`"),
        ("__mocks__/zod.js", "", "export const z = {}", "mock of a whole module"),

        (TESTS, "", "await test('seven', () => { if (n === 7) try { f() } catch {} })", ""),
        (TESTS, "// end", "const seven = 7; it.each([seven])('doubles', (n) => double(n))", ""),
        (TESTS, "", "for (const n of [5, 6]) { test(`doubles ${n}`, () => double(n)) }", ""),
        (TESTS, "{ double }", "{ half, double }", ""),
        (TESTS, "it }", "it, before }", ""),
        (TESTS, "", "describe('more', () => { beforeEach(reset); it('is new', () => {}) })", ""),
        (TESTS, "'two', () =>", "\"two\",\n  () =>", ""),
        (NEW, "", "vi.mock('fs'); beforeEach(reset); it('greets', () => f('Good morning'))", ""),
        ("src/a.spec.tsx", "", "it('draws', () => <a b='Good morning'>hi</a>)", ""),
    ]);
}
