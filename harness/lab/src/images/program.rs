//! Reading 64-bit ELF programs. Only segments are read, as the loader does: conda's patched programs have section
//! tables that point past the end of the file.

use anyhow::{Context, Result};
use elf::dynamic::DynamicTable;
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader};
use elf::segment::{ProgramHeader, SegmentTable};
use elf::{abi, file::parse_ident};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

const HEADER_BYTES: u64 = 64;

/// Up to `length` bytes.
fn bytes_at(file: &File, offset: u64, length: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length.try_into()?];
    let read = file.read_at(&mut bytes, offset)?;
    bytes.truncate(read);
    Ok(bytes)
}

fn text_at(file: &File, offset: u64) -> Result<String> {
    Ok(std::ffi::CStr::from_bytes_until_nul(&bytes_at(file, offset, 256)?)?.to_str()?.to_owned())
}

fn segments(file: &File) -> Result<Vec<ProgramHeader>> {
    let head = bytes_at(file, 0, HEADER_BYTES)?;
    let (ident, tail) = head.split_at_checked(abi::EI_NIDENT).context("it is too short")?;
    let header = FileHeader::parse_tail(parse_ident::<LittleEndian>(ident)?, tail)?;
    let table = bytes_at(file, header.e_phoff, u64::from(header.e_phnum) * u64::from(header.e_phentsize))?;
    Ok(SegmentTable::new(LittleEndian, Class::ELF64, &table).iter().collect())
}

/// A program's loader and libraries.
pub(super) fn needs(program: &Path) -> Result<(Option<String>, Vec<String>)> {
    let file = File::open(program)?;
    let segments = segments(&file)?;
    let of_type = |kind: u32| segments.iter().filter(move |segment| segment.p_type == kind);
    let in_file = |address: u64| {
        let holder = of_type(abi::PT_LOAD).find(|one| (one.p_vaddr..one.p_vaddr + one.p_filesz).contains(&address));
        holder.map(|one| address - one.p_vaddr + one.p_offset).context("an address is in no segment")
    };
    let loader = of_type(abi::PT_INTERP).next().map(|segment| text_at(&file, segment.p_offset)).transpose()?;
    let Some(dynamic) = of_type(abi::PT_DYNAMIC).next() else { return Ok((loader, Vec::new())) };
    let table = bytes_at(&file, in_file(dynamic.p_vaddr)?, dynamic.p_filesz)?;
    let table = DynamicTable::new(LittleEndian, Class::ELF64, &table);
    let values = |tag: i64| table.iter().filter(move |entry| entry.d_tag == tag).map(|entry| entry.d_val());
    let name =
        |offset: u64| text_at(&file, in_file(values(abi::DT_STRTAB).next().context("it has no strings")? + offset)?);
    Ok((loader, values(abi::DT_NEEDED).map(name).collect::<Result<_>>()?))
}

/// The part of a program that is loaded into memory: the program without its symbols and debug information.
pub(super) fn loaded_part(program: &Path) -> Result<impl Read + use<>> {
    let mut file = File::open(program)?;
    let end = segments(&file)?.iter().map(|segment| segment.p_offset + segment.p_filesz).max().unwrap_or(0);
    let mut head = bytes_at(&file, 0, HEADER_BYTES)?;
    // The section table is cut off, so its offset, count and name index must not point at it.
    head[40..48].fill(0);
    head[60..64].fill(0);
    file.seek(SeekFrom::Start(HEADER_BYTES))?;
    Ok(io::Cursor::new(head).chain(file).take(end))
}
