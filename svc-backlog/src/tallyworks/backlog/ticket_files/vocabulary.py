"""What trackers and people call their columns and statuses, in the languages that Jira is most used in."""

import re
import unicodedata
from enum import Enum, auto


def word(name: str) -> str:
    """`Issue key`, `issue_key` and `issueKey` are one word, and so are `État` and `etat`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", name[:100]).casefold())


def words(names: str) -> list[str]:
    return [word(name) for name in names.split(",")]


class Role(Enum):
    TITLE = auto()
    DESCRIPTION = auto()
    # Joins the description, under the column's name.
    DETAIL = auto()
    KEY = auto()
    NUMBER = auto()
    ID = auto()
    STATUS = auto()
    RESOLUTION = auto()
    # A date or a yes, which a reopened ticket may still carry.
    CLOSED = auto()
    # A date or a yes, which holds whatever the status says.
    DISCARDED = auto()
    NEEDS = auto()
    BLOCKS = auto()


# Best first.
TITLES = words(
    """title, summary, subject, issue title, ticket title, task title, task name, card name, titre, résumé,
    titel, zusammenfassung, título, resumen, resumo, titolo, riepilogo, samenvatting, tytuł, podsumowanie,
    тема, 要約, タイトル, 件名, 概要, 标题, 요약, 제목"""
)
# These also turn up as values, and as names of other things.
VAGUE_TITLES = words("task, name, user story, story, ticket, issue, todo, item, content")

DETAILS = """acceptance criteria, custom field (acceptance criteria), steps to reproduce, repro steps, steps,
    expected, expected result, expected behavior, expected behaviour, actual, actual result, actual behavior,
    actual behaviour, definition of done, requirements, test strategy, subtasks, notes, note,
    details, context"""

_COLUMNS = {
    Role.DESCRIPTION: """description, body, desc, text, issue description, task description, task content,
        card description, beschreibung, descripción, descrição, descrizione, beschrijving, opis, описание,
        説明, 描述, 설명""",
    Role.DETAIL: DETAILS,
    Role.KEY: """issue key, key, work item key, ticket key, identifier, clé de ticket, clé, vorgangsschlüssel,
        schlüssel, clave de incidencia, clave, chave do item, chave da item, chave, ключ, 課題キー""",
    Role.NUMBER: "issue id, iid, number, issue number",
    Role.ID: "id, ticket id, task id, story id, no, nr, ref, ticket, issue",
    Role.STATUS: """status, state, status category, état, statut, catégorie d'état, statuskategorie, estado,
        categoría de estado, categoria do status, stato, статус, ステータス, 状态, 상태""",
    Role.RESOLUTION: "resolution, lösung, resolución, resolução",
    Role.CLOSED: """done, is done, closed, closed at, closed at (UTC), completed, is completed, completed at,
        complete, finished, resolved, résolu, erledigt, resuelta, resolvido""",
    Role.DISCARDED: "canceled, cancelled, canceled at, archived, archived at, is archived",
    Role.NEEDS: """depends on, depends, dependencies, dependency, deps, blocked by, is blocked by,
        predecessors, prerequisites,
        blocked by (dependencies), inward issue link (blocks), outward issue link (depends),
        lien du ticket entrant (blocks), lien de ticket entrant (blocks),
        dépend de, bloqué par, abhängig von, depende de""",
    Role.BLOCKS: """blocks, blocking, blocking (dependencies), outward issue link (blocks),
        inward issue link (depends), lien du ticket sortant (blocks), lien de ticket sortant (blocks)""",
}
ROLES = {name: role for role, names in _COLUMNS.items() for name in words(names)}

FINISHED = frozenset(
    words(
        """done, closed, resolved, fixed, complete, completed, finished, merged, shipped, released, deployed,
        canceled, cancelled, duplicate, rejected, declined, invalid, obsolete, abandoned, dropped, removed,
        archived, archive, won't do, won't fix, will not do, not planned, cannot reproduce, terminé, terminée,
        terminé(e), fini, fait, fermé, fermée, résolu, résolue, annulé, annulée, erledigt, fertig,
        geschlossen, gelöst, abgeschlossen, abgebrochen,
        hecho, listo, finalizado, finalizada, cerrado, cerrada, resuelto,
        resuelta, cancelado, cancelada, concluído, concluída, feito, fechado, fechada, resolvido, fatto,
        completato, completata, chiuso, chiusa, gereed, gesloten, gotowe, zamknięte, готово, закрыт, закрыта,
        выполнено, 完了, 完成, 已完成, 已关闭, 완료"""
    )
)
OPEN = frozenset(
    words(
        """open, opened, reopened, new, to do, backlog, triage, ready, planned, pending, not started, active,
        draft,
        selected for development, in progress, doing, started, in review, blocked, à faire, en cours, ouvert,
        offen, zu erledigen, in arbeit, por hacer, tareas por hacer, en curso, a fazer, em andamento"""
    )
)
YES = frozenset(words("yes, y, true, x, 1, oui, vrai, ja, wahr, sí, sim, verdadero")) | FINISHED
TICKS = "✅✔✓☑☒"


def means_finished(status: str) -> bool:
    """Also `Closed (duplicate)` and `5 - Done`, but not `Not done` or `Dev complete`."""
    first_part = re.split(r"[(:/,]| [-\u2013\u2014] ", status[:100].lstrip("0123456789.-) "))[0]
    return word(status) in FINISHED or word(first_part) in FINISHED or status.startswith(tuple(TICKS))


def means_yes(value: str) -> bool:
    # Go writes a time that was never set as the year 1.
    is_date = re.search(r"\d{4}|\d[/.-]\w+[/.-]\d", value[:40]) and not value.startswith("0001-")
    return bool(is_date) or word(value) in YES or means_finished(value)
