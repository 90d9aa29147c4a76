"""The names of the months, as spreadsheets write them in some widely used languages."""

import collections
import unicodedata

_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "januari februari mars april maj juni juli augusti september oktober november december",
    "januari februari maret april mei juni juli agustus september oktober november desember",
    "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
)


def _spellings() -> dict[str, int]:
    meanings = collections.defaultdict(set, mrz={3}, mrt={3}, май={5})
    for names in _NAMES:
        for number, name in enumerate(names.split(), 1):
            unaccented = unicodedata.normalize("NFD", name).encode("ascii", "ignore").decode()
            for spelling in (name, unaccented or name):
                for length in (3, 4, 5, None):
                    meanings[spelling[:length]].add(number)
    return {spelling: own.pop() for spelling, own in meanings.items() if len(own) == 1}


MONTHS = _spellings()  # A name or its abbreviation, in lower case -> its number.
