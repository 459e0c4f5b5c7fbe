"""What the whole words of a column's header imply about it."""

import re
from functools import lru_cache

from crestline.io.cells import UNIT_PATTERN
from crestline.io.table import normalize_name


def _make_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ID_WORDS = _make_set(
    "id ids identifier uid uuid guid key pk code barcode zip zipcode postcode plz fips phone "
    "telephone fax isbn ean sku ssn imei iban geoid fid rownum rownames rowname pid sid eid cid "
    "rid mrn seqn accession postal tract ip"
)
# "Order number" is an ID and "copy number" is not: with these, every value must be distinct.
_SERIAL_WORDS = _make_set(
    "id no nr num number index idx ref serial seq row line mobile card nummer kundennummer "
    "kundennr artikelnummer bestellnummer rechnungsnummer personalnummer"
)
_ENTITY_WORDS = _make_set(
    "name sample subject patient participant respondent customer client user account record case "
    "item obs observation cell gene country station index probe replicate 编号 序号 学号 工号 "
    "donor employee student animal mouse store school hospital site plate well product invoice"
)
# With "id" and no space, these make one word: "userid", "STOREID".
_ID_PREFIXES = _ENTITY_WORDS | _make_set(
    "order object row cust emp member person session transaction device vendor shop movie passenger"
)
_LABEL_WORDS = _make_set(
    "class classes label labels cluster clusters target group category type celltype kind species "
    "variety cultivar truth segment batch outcome diagnosis leiden louvain kmeans dbscan hdbscan "
    "pred prediction gt ident klasse gruppe kategorie classe groupe catégorie clase grupo "
    "categoría 类别 标签 分类"
)
_QUANTITY_WORDS = _make_set(
    "age amount area assets balance budget bytes cap cost count counts days depth diff distance "
    "duration gdp height income length mass pop population price profit reads revenue salary sales "
    "score size spend total turnover value views volume wage weight width per"
)
_DATE_WORDS = _make_set("date datetime timestamp datum fecha dob birthday 日期")
_EVENT_NAME = re.compile(
    r"(?:(?:first|last) )?(?:sign ?up|joined|created|updated|modified|hired|registered|born|expiry)"
    r"|(?:first|last) (?:login|visit|seen)|(?:member|customer) since"
)
_LATITUDE_WORDS = _make_set("lat latitude latitud breitengrad 纬度")
_LONGITUDE_WORDS = _make_set("lon lng long longitude longitud längengrad 经度")
_AXIS_WORDS = _make_set(
    "x y z easting northing 横坐标 纵坐标 utm utme utmn utmx utmy xcoord ycoord zcoord"
).union(_LATITUDE_WORDS, _LONGITUDE_WORDS)
_EMBEDDING_NAME = re.compile(
    r"(?:x )?(umap|t ?sne|pca?|dc|diffmap|phate|harmony|lsi|scvi|n?mds|pcoa|svd|latent"
    r"|emb|embed|embedding|dim|component) \d+"
)


@lru_cache(maxsize=64)
def split_words(header: str) -> tuple[str, ...]:
    """Return the normalized words: "customerID (old)" gives ("customer", "id")."""
    name = re.sub(r"\s[(\[].*[)\]]\s*$", "", header[:200])
    name = normalize_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return tuple(re.findall(r"[^\W\d_]+|\d+", name))


def get_last_word(header: str) -> str:
    return next((word for word in reversed(split_words(header)) if not word.isdecimal()), "")


def is_id_name(header: str) -> bool:
    words = split_words(header) or ("",)
    # ID2 is a gene, so a number after the word leaves the decision to `is_serial_name`.
    has_id_word = words[-1] in _ID_WORDS or (words[0] == "id" and get_last_word(header) != "id")
    is_compound = words[-1].endswith("id") and words[-1][:-2] in _ID_PREFIXES
    is_entity = " ".join(words) in _ENTITY_WORDS
    return has_id_word or is_compound or is_entity or header.strip() in ("#", "№")


def is_serial_name(header: str) -> bool:
    return get_last_word(header) in _SERIAL_WORDS or header.rstrip().endswith(("#", "号"))


def is_quantity_name(header: str) -> bool:
    """Return whether the name is like "price" or "steps per day", and not like "sales date"."""
    words = split_words(header)
    if words[-2:] in (("to", "date"), ("since", "date")):
        return True
    is_time = get_last_word(header) in {*_DATE_WORDS, "at", "on"} or words[:2] == ("date", "of")
    is_serial = get_last_word(header) in _SERIAL_WORDS - {"index"}
    return not (is_time or is_serial or _QUANTITY_WORDS.isdisjoint(words))


def is_label_name(header: str) -> bool:
    words = split_words(header) or ("",)
    if words[0] in ("class", "label", "cluster", "leiden", "louvain"):
        return not is_quantity_name(header)
    is_seurat_clustering = "snn res" in " ".join(words)
    return get_last_word(header) in _LABEL_WORDS or words == ("y", "true") or is_seurat_clustering


def is_date_name(header: str) -> bool:
    words = split_words(header)
    is_event_time = re.search(r"ed (?:at|on)$", " ".join(words)) is not None  # created_at
    has_date_word = not _DATE_WORDS.isdisjoint(words[:1] + words[-1:])
    return (is_event_time or has_date_word) and not is_quantity_name(header)


def is_event_name(header: str) -> bool:
    """Return whether the whole name is that of an event, such as "signup" or "last login"."""
    return _EVENT_NAME.fullmatch(" ".join(split_words(header))) is not None


def is_row_name_header(header: str) -> bool:
    """Return whether R or pandas gives this header to a column of row names."""
    return re.fullmatch(r"Unnamed: \d+|__index_level_\d+__|\.\.\.1", header) is not None


def is_output_name(header: str) -> bool:
    """Return whether the command gives this name to a column that it adds."""
    pattern = r"(?:previous_)?(?:cluster|confidence|outlier_score|suggested|label)(?:_\d+)?"
    return re.fullmatch(pattern, header) is not None


def is_axis_name(header: str) -> bool:
    return not _AXIS_WORDS.isdisjoint(split_words(header))


def is_latitude_name(header: str) -> bool:
    return not _LATITUDE_WORDS.isdisjoint(split_words(header))


def is_longitude_name(header: str) -> bool:
    return not _LONGITUDE_WORDS.isdisjoint(split_words(header))


def get_embedding_name(header: str) -> str | None:
    """Return the embedding that a column such as UMAP_1 or PC12 belongs to."""
    match = _EMBEDDING_NAME.fullmatch(" ".join(split_words(header)))
    return match[1] if match else None


def are_generic_names(headers: list[str]) -> bool:
    """Return whether the names only enumerate the columns: V1, V2, or a, b, c."""
    stems = {" ".join(w for w in split_words(header) if not w.isdecimal()) for header in headers}
    return len(stems) == 1 or all(len(stem) <= 1 for stem in stems)


def get_unit(header: str) -> str:
    """Return the unit in "Height (cm)" or "height_cm", or ""."""
    if match := re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", header):
        return match[1].strip()
    *stem, suffix = re.split(r"[\s_.]", header.strip())
    return suffix if stem and UNIT_PATTERN.fullmatch(suffix) else ""
