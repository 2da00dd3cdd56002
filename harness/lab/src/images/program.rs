//! Reads 64-bit ELF programs. Like the kernel's loader, it reads segments and ignores sections, because conda's patched
//! programs have section tables that point past the end of the file.

use anyhow::{Context, Result};
use elf::dynamic::DynamicTable;
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader};
use elf::segment::{ProgramHeader, SegmentTable};
use elf::{abi, file::parse_ident};
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

const HEADER_BYTES: u64 = 64;
/// The position of `e_shoff` in the ELF header.
const SECTION_TABLE_OFFSET: Range<usize> = 40..48;
/// The position of `e_shnum` and `e_shstrndx` in the ELF header.
const SECTION_COUNT_AND_NAME_INDEX: Range<usize> = 60..64;

/// What a program needs in order to run. A statically linked program needs nothing.
pub(super) struct Dependencies {
    /// The absolute path of the dynamic loader.
    pub loader: Option<String>,
    /// The file names of the shared libraries that the program links to directly.
    pub libraries: Vec<String>,
}

pub(super) fn dependencies(program: &Path) -> Result<Dependencies> {
    let file = File::open(program)?;
    let segments = read_segments(&file)?;
    let find_segment = |kind: u32| segments.iter().find(|segment| segment.p_type == kind);
    let loader = find_segment(abi::PT_INTERP).map(|segment| read_string(&file, segment.p_offset)).transpose()?;
    let Some(dynamic) = find_segment(abi::PT_DYNAMIC) else {
        return Ok(Dependencies { loader, libraries: Vec::new() });
    };

    let table_bytes = read_bytes(&file, file_offset(&segments, dynamic.p_vaddr)?, dynamic.p_filesz)?;
    let table = DynamicTable::new(LittleEndian, Class::ELF64, &table_bytes);
    let values_of = |tag: i64| table.iter().filter(move |entry| entry.d_tag == tag).map(|entry| entry.d_val());
    let mut libraries = Vec::new();
    for name_offset in values_of(abi::DT_NEEDED) {
        let string_table = values_of(abi::DT_STRTAB).next().context("it has no string table")?;
        libraries.push(read_string(&file, file_offset(&segments, string_table + name_offset)?)?);
    }
    Ok(Dependencies { loader, libraries })
}

/// Returns the program without its symbols and debug information, by cutting it off after its last segment.
pub(super) fn stripped(program: &Path) -> Result<impl Read + use<>> {
    let mut file = File::open(program)?;
    let length = read_segments(&file)?.iter().map(|segment| segment.p_offset + segment.p_filesz).max().unwrap_or(0);
    let mut header = read_bytes(&file, 0, HEADER_BYTES)?;
    // The section table is in the part that is cut off, so the header must not refer to it.
    header[SECTION_TABLE_OFFSET].fill(0);
    header[SECTION_COUNT_AND_NAME_INDEX].fill(0);
    file.seek(SeekFrom::Start(HEADER_BYTES))?;
    Ok(io::Cursor::new(header).chain(file).take(length))
}

fn read_segments(file: &File) -> Result<Vec<ProgramHeader>> {
    let header_bytes = read_bytes(file, 0, HEADER_BYTES)?;
    let (ident, rest) = header_bytes.split_at_checked(abi::EI_NIDENT).context("it is too short")?;
    let header = FileHeader::parse_tail(parse_ident::<LittleEndian>(ident)?, rest)?;
    let table_length = u64::from(header.e_phnum) * u64::from(header.e_phentsize);
    let table = read_bytes(file, header.e_phoff, table_length)?;
    Ok(SegmentTable::new(LittleEndian, Class::ELF64, &table).iter().collect())
}

/// Converts an address in the loaded program to an offset in its file.
fn file_offset(segments: &[ProgramHeader], address: u64) -> Result<u64> {
    let segment = segments
        .iter()
        .filter(|segment| segment.p_type == abi::PT_LOAD)
        .find(|segment| (segment.p_vaddr..segment.p_vaddr + segment.p_filesz).contains(&address))
        .context("an address is in no segment")?;
    Ok(address - segment.p_vaddr + segment.p_offset)
}

/// Returns `length` bytes, or fewer if the file ends first.
fn read_bytes(file: &File, offset: u64, length: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length.try_into()?];
    let bytes_read = file.read_at(&mut bytes, offset)?;
    bytes.truncate(bytes_read);
    Ok(bytes)
}

/// Returns the NUL-terminated string at `offset`.
fn read_string(file: &File, offset: u64) -> Result<String> {
    let bytes = read_bytes(file, offset, 256)?;
    Ok(CStr::from_bytes_until_nul(&bytes)?.to_str()?.to_owned())
}
